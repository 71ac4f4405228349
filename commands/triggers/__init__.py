"""Defining and sending triggers, and what an occurrence releases or starts."""

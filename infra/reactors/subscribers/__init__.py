"""Bringing events to subscribers over HTTP."""

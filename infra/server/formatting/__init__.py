"""Laying code out, without changing what it does."""

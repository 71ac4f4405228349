"""Releases: changes to production that wait for a second person."""

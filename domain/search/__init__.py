"""Searching lists: the terms, the line that writes them, and views that keep a line."""

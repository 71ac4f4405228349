"""Editing tasks, and taking them in and out of production."""

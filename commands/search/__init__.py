"""Saving and deleting views."""

"""Editing, applying and submitting workflows."""

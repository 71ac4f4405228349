"""Versioned files and scripts."""

"""Noticing what deserves an alert, raising it once, and recording where it went."""

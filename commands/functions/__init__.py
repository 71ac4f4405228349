"""The project's own SQL functions."""

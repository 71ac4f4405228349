"""One operation over many tasks."""

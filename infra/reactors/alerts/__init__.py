"""Getting alerts to people."""

"""Read models: their tables, how events change them, and their queries."""

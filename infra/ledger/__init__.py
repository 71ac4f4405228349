"""The append-only log on PostgreSQL, and the single writer that extends it."""

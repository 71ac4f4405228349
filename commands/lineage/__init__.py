"""Following tables from task to task. It parses code, so it takes a `Reader`, never the lock."""

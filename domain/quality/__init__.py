"""Rules about data, which are checked after a task has run."""

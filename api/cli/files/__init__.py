"""Files that people write: workflows, code, and lists of dates."""

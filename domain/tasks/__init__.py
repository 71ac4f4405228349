"""Tasks: their definitions, versions and dependencies."""

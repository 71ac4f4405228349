"""Workflows: groups of tasks with shared settings."""

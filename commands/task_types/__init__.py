"""Asking a task's type about one version of that task."""

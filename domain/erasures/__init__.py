"""Forgetting values, on request or by age."""

"""Instances: one task at one time, from its making to its last attempt."""

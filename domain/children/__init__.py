"""Instances that run as other instances: a composite's subtasks, and the keys of `for_each`."""

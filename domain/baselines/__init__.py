"""Promises that tasks finish by a time of day."""

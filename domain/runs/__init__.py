"""Runs: the instances of one request, or of one workflow and tick."""

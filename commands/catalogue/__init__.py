"""Asking a data source about itself, by way of a worker."""

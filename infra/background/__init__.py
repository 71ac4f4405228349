"""Services that run beside the API, one a file, each a loop around a single pass."""

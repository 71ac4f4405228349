"""Building a Python environment with uv, as a job in a sandbox of its own."""

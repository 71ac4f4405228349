"""HTTP routes, the command line, and the composition root."""

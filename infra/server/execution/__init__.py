"""The server's side of running attempts, on any executor."""

"""What makes the history provable to an outsider."""

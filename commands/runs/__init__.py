"""Starting, concluding and cancelling runs."""

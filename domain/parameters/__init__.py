"""Parameters: their values for one instance, and how those reach a task's code."""

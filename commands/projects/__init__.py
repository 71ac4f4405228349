"""Projects, and what their tasks share."""

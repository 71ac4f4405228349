"""Projects, and what their tasks share: secrets, data sources and calendars."""

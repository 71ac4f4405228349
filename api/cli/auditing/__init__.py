"""The verbs of `flowledger audit`. Verifying imports nothing of the server but `domain.audit`."""

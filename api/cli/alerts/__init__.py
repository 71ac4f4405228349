"""The verbs under `flowledger alert`."""

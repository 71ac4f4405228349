"""One handler a command: authorize, load, decide, record. Policies react in the same commit."""

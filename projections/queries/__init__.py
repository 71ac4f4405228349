"""Questions that need the rules as well as the data. They take a `Reader`, and no lock."""

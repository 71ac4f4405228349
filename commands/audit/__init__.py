"""Questions about history that need the rules as well as the data."""

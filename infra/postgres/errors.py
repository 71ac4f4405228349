class EmbeddedPostgresError(Exception):
    """The private database could not be made or started. The message says why."""

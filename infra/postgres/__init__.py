"""A private PostgreSQL server, for installations that name no database."""

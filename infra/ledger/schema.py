"""The ledger's own tables, brought up to date under the writer's lock."""

import secrets
from importlib.resources import files

from projections.tables import Connection

LEDGER_SCHEMA = "flowledger"
VIEWS_SCHEMA = "flowledger_views"
WRITER_LOCK = int.from_bytes(b"flowldgr")
REBUILD_LOCK = WRITER_LOCK + 1

MIGRATIONS = sorted((files(__package__) / "migrations").iterdir(), key=lambda file: file.name)

_BOOTSTRAP = f"""
    CREATE SCHEMA IF NOT EXISTS {LEDGER_SCHEMA};
    CREATE TABLE IF NOT EXISTS {LEDGER_SCHEMA}.installation (
        only_row       boolean PRIMARY KEY DEFAULT true CHECK (only_row),
        id             text NOT NULL,
        schema_version integer NOT NULL DEFAULT 0,
        views_version  text NOT NULL DEFAULT ''
    )
"""


class UnusableDatabase(Exception):
    pass


def take_lock(connection: Connection) -> None:
    connection.execute("SELECT pg_advisory_xact_lock(%s)", [WRITER_LOCK])


def migrate(connection: Connection) -> str:
    """Apply the missing migrations, and return the installation's id."""
    if (encoding := connection.info.parameter_status("server_encoding")) != "UTF8":
        raise UnusableDatabase(f"The database's encoding is {encoding}. Create one in UTF8.")
    with connection.transaction():
        connection.execute(f"SET LOCAL search_path = {LEDGER_SCHEMA}; SET LOCAL lock_timeout = 0")
        take_lock(connection)
        connection.execute(_BOOTSTRAP)
        connection.execute(
            "INSERT INTO installation (id) VALUES (%s) ON CONFLICT DO NOTHING",
            [secrets.token_hex(8)],
        )
        [found] = connection.execute("SELECT id, schema_version FROM installation")
        if found["schema_version"] > len(MIGRATIONS):
            raise UnusableDatabase(
                "A newer Flowledger has written this database. Upgrade this one."
            )
        for migration in MIGRATIONS[found["schema_version"] :]:
            connection.execute(migration.read_bytes())
        connection.execute("UPDATE installation SET schema_version = %s", [len(MIGRATIONS)])
    return str(found["id"])

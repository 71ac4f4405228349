"""What every connection to the ledger's database is opened with, and what it must lead to."""

from typing import Any

from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row

from infra.ledger.schema import UnusableDatabase
from projections.tables import Connection

# A peer that falls silent is given up after 25 s, whether or not data is on its way to it.
IDLE_SECONDS, PROBE_SECONDS, PROBES = 10, 5, 3
SILENCE_SECONDS = IDLE_SECONDS + PROBE_SECONDS * PROBES

# The database's side, so that it frees the locks and snapshots of a machine that has vanished.
KEEPALIVE_SETTINGS = {
    "tcp_keepalives_idle": IDLE_SECONDS,
    "tcp_keepalives_interval": PROBE_SECONDS,
    "tcp_keepalives_count": PROBES,
}


def connection_options(url: str) -> dict[str, Any]:
    return {
        "connect_timeout": 5,
        "application_name": "flowledger",
        "keepalives": 1,
        "keepalives_idle": IDLE_SECONDS,
        "keepalives_interval": PROBE_SECONDS,
        "keepalives_count": PROBES,
        "tcp_user_timeout": SILENCE_SECONDS * 1000,
        **conninfo_to_dict(url),
        "client_encoding": "UTF8",
        "row_factory": dict_row,
        "autocommit": True,
    }


def require_own_sessions(url: str) -> None:
    """Settings, locks and prepared statements last for a session, so none may be shared.

    This sets nothing, since a pooler would hand that on to its other clients.
    """
    options = connection_options(url)
    with Connection.connect(**options) as first:
        if _backend(first) == first.info.backend_pid:  # a pooler makes up an id of its own
            return
        with Connection.connect(**options) as second:
            ours, theirs = set(), set()
            for _ in range(4):
                ours |= {_backend(first), _backend(first)}
                theirs |= {_backend(second), _backend(second)}
    if len(ours) > 1 or len(theirs) > 1 or ours == theirs:
        raise UnusableDatabase(
            "FLOWLEDGER_DATABASE_URL leads to a pooler in transaction or statement mode, which "
            "loses a session's settings and locks. Connect to PostgreSQL directly, or give "
            "PgBouncer `pool_mode = session` for this database."
        )


def _backend(connection: Connection) -> int:
    [row] = connection.execute("SELECT pg_backend_pid() AS pid", prepare=False)
    return int(row["pid"])

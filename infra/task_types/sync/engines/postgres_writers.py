"""Waiting for transactions that may yet commit a row whose cursor is already behind."""

import time
from datetime import timedelta

from infra.databases.connecting import Database
from infra.databases.drivers import LOCK_SECONDS
from infra.worker.running import Failed

# This session has a lock on each table that its queries read, through views too. A transaction
# that has not touched them yet stamps rows with its start, which matters once that is long ago.
_WRITERS = """
    SELECT theirs.virtualtransaction, theirs.pid FROM pg_locks theirs
    JOIN pg_locks ours USING (database, relation) JOIN pg_class ON pg_class.oid = relation
    WHERE ours.pid = pg_backend_pid() AND theirs.mode = 'RowExclusiveLock' AND theirs.granted
      AND relkind IN ('r', 'p', 'f') AND relnamespace <> 'pg_catalog'::regnamespace
    UNION
    SELECT virtualtransaction, pid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE datname = current_database() AND backend_type = 'client backend'
      AND backend_xid IS NOT NULL AND xact_start < now() - CAST(nullif(:age, '') AS interval)
"""

Writers = dict[str, int | None]
"""The process of each transaction. A prepared one has none."""


def writers(database: Database, age: timedelta | None) -> Writers:
    interval = "" if age is None else f"{age.total_seconds()} seconds"
    return {
        row.virtualtransaction: row.pid for row in database.execute(_WRITERS, {"age": interval})
    }


def await_end(database: Database, open: Writers) -> None:
    """It holds no lock meanwhile, so it is in nobody's way."""
    print(f"Waiting for open transactions that may add earlier rows: {_named(open)}.")
    give_up_at, pause = time.monotonic() + LOCK_SECONDS, 0.02
    while True:
        database.connection.rollback()
        if not open:
            return
        if time.monotonic() > give_up_at:
            raise Failed(
                f"A transaction ({_named(open)}) is still open after {LOCK_SECONDS} s. "
                "Rows that it commits to the origin would be missed. Rerun once it has ended."
            )
        time.sleep(pause := min(pause * 1.5, 1))
        alive = set(database.execute("SELECT DISTINCT virtualtransaction FROM pg_locks").scalars())
        open = {name: pid for name, pid in open.items() if name in alive}


def _named(open: Writers) -> str:
    return ", ".join(f"process {pid}" if pid else "a prepared one" for pid in open.values())

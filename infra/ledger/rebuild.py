"""Making every projection anew from the events. No policy runs, so nothing starts or is sent."""

from collections.abc import Callable
from hashlib import sha256
from typing import Any

from cachetools import LRUCache

from domain.kernel.aggregates import AGGREGATE_KINDS, Aggregate, Change, evolve, index_changes
from infra.ledger.application import Ledger
from infra.ledger.committed import CACHED_STATES
from infra.ledger.schema import LEDGER_SCHEMA, VIEWS_SCHEMA, WRITER_LOCK, take_lock
from projections.index_entries import INDEX_ENTRIES, entry_row
from projections.tables import PROJECTIONS, Connection, Rows

SHADOW_SCHEMA = "flowledger_shadow"
RETIRED_SCHEMA = "flowledger_retired"
REBUILD_LOCK = WRITER_LOCK + 1
CHUNK = 2000

_DROP_RETIRED = f"DROP SCHEMA IF EXISTS {RETIRED_SCHEMA} CASCADE"

Progress = Callable[[int, int], None]


def views_version() -> str:
    """Changes whenever stored rows or snapshots may no longer be what this code would write."""
    tables = sorted(f"{table.create_sql()} v{table.version}" for table in PROJECTIONS)
    states = sorted(f"{name} {list(kind.model_fields)}" for name, kind in AGGREGATE_KINDS.items())
    return sha256("\n".join(tables + states).encode()).hexdigest()[:16]


def rebuild(ledger: Ledger, progress: Progress | None = None, only_if_stale: bool = False) -> int:
    """Build in a shadow schema while others write, then catch up and swap under their lock.

    Returns how many events were projected.
    """
    with ledger.datastore.connect() as connection, ledger.datastore.bound_to(connection):
        if only_if_stale and not _is_stale(connection):
            return 0
        connection.execute("SET lock_timeout = 0; SET enable_seqscan = off")
        connection.execute("SELECT pg_advisory_lock(%s)", [REBUILD_LOCK])
        if only_if_stale and not _is_stale(connection):  # another server did it meanwhile
            return 0
        connection.execute(_DROP_RETIRED)
        replay = Replay(ledger, connection, SHADOW_SCHEMA)
        while replay.advance() == CHUNK:
            if progress:
                progress(replay.position, ledger.head())
        with connection.transaction():
            take_lock(connection)
            while replay.advance():
                pass
            # Renaming waits for no reader; dropping would.
            connection.execute(
                f"CREATE SCHEMA IF NOT EXISTS {VIEWS_SCHEMA};"
                f"ALTER SCHEMA {VIEWS_SCHEMA} RENAME TO {RETIRED_SCHEMA};"
                f"ALTER SCHEMA {SHADOW_SCHEMA} RENAME TO {VIEWS_SCHEMA}"
            )
            connection.execute("UPDATE installation SET views_version = %s", [views_version()])
        connection.execute(_DROP_RETIRED)
        if progress:
            progress(replay.position, replay.position)
        return replay.position


class Replay:
    """Projects the ledger, a chunk at a time, into a fresh schema."""

    def __init__(self, ledger: Ledger, connection: Connection, schema: str) -> None:
        self.position = 0
        self._ledger = ledger
        self._connection = connection
        self._states: LRUCache[str, Aggregate] = LRUCache(
            CACHED_STATES, lambda state: min(state.weight, 1000)
        )
        statements = [
            f"DROP SCHEMA IF EXISTS {schema} CASCADE",
            f"CREATE SCHEMA {schema}",
            f"SET search_path = {schema}, {LEDGER_SCHEMA}",
            *(table.create_sql() for table in PROJECTIONS),
        ]
        connection.execute(";".join(statements))

    def advance(self) -> int:
        """Project the next chunk, and say how many events it held."""
        rows = Rows()
        changes: list[Change[Any]] = []
        for fact in self._ledger.facts(self.position, CHUNK):
            before = self._states.get(fact.subject)
            if before is None and fact.stream_version > 1:
                stream = self._ledger.stream_at(fact.subject, fact.stream_version - 1)
                before = stream.state if stream else None
            self._states[fact.subject] = after = evolve(before, fact)
            changes.append(Change(fact, before, after))
            for entry in index_changes(changes[-1]):
                rows.put(INDEX_ENTRIES, entry_row(entry))
            self.position = fact.position
        rows.project(changes)
        rows.write(self._connection)
        return len(changes)


def _is_stale(connection: Connection) -> bool:
    [found] = connection.execute("SELECT views_version FROM installation")
    return bool(found["views_version"] != views_version())

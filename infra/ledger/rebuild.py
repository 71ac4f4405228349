"""Making every projection anew from the events. No policy runs, so nothing starts or is sent."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from domain.kernel.aggregates import AGGREGATE_KINDS
from domain.kernel.events import Fact
from domain.kernel.indexes import INDEXES
from infra.ledger.application import Ledger
from infra.ledger.schema import LEDGER_SCHEMA, VIEWS_SCHEMA, WRITER_LOCK, take_lock
from infra.ledger.streams import Stream, advance, stream_cache
from projections.index_entries import store_entries
from projections.tables import PROJECTIONS, Connection, Rows

SHADOW_SCHEMA = "flowledger_shadow"
RETIRED_SCHEMA = "flowledger_retired"
REBUILD_LOCK = WRITER_LOCK + 1
CHUNK = 2000
CACHED_STATES = 10_000  # few, since a rebuild may share a server's memory

Progress = Callable[[int, int], None]


def views_version() -> str:
    """Changes whenever stored rows or snapshots may no longer be what this code would write."""
    tables = sorted(
        f"{table.create_sql()} {table.indexes} v{table.version}" for table in PROJECTIONS
    )
    states = sorted(f"{name} {list(kind.model_fields)}" for name, kind in AGGREGATE_KINDS.items())
    indexes = sorted(f"{name} v{index.version}" for name, index in INDEXES.items())
    return sha256("\n".join(tables + states + indexes).encode()).hexdigest()[:16]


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
        _drop_retired(connection)
        replay = Replay(ledger, connection, SHADOW_SCHEMA)
        while replay.advance() == CHUNK:
            if progress:
                progress(replay.position, ledger.head())
        replay.index()
        while replay.advance() == CHUNK:
            pass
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
        _drop_retired(connection)
        if progress:
            progress(replay.position, replay.position)
        return replay.position


class Replay:
    """Projects the ledger, a chunk at a time, into a fresh schema."""

    def __init__(self, ledger: Ledger, connection: Connection, schema: str) -> None:
        self.position = 0
        self._ledger = ledger
        self._connection = connection
        self._streams = stream_cache(CACHED_STATES)
        self._unwritten = Rows()
        statements = [
            f"DROP SCHEMA IF EXISTS {schema} CASCADE",
            f"CREATE SCHEMA {schema}",
            f"SET search_path = {schema}, {LEDGER_SCHEMA}",
            *(table.create_sql() for table in PROJECTIONS),
        ]
        connection.execute(";".join(statements))

    def advance(self) -> int:
        """Project the next chunk, and say how many events it held.

        PostgreSQL stores a full chunk while the next is being projected. A short one is stored at
        once, so the tables are complete whenever the replay has caught up.
        """
        facts = self._ledger.facts(self.position, CHUNK)
        streams = self._streams_before(facts)
        with ThreadPoolExecutor(1) as storing:
            stored = storing.submit(self._unwritten.write, self._connection)
            self._unwritten = _projected(facts, streams)
            stored.result()
        self._streams.update(streams)
        self.position = facts[-1].position if facts else self.position
        if len(facts) < CHUNK:
            self._unwritten.write(self._connection)
            self._unwritten = Rows()
        return len(facts)

    def index(self) -> None:
        """Sorting the rows once costs a fraction of keeping each index in order as they come."""
        for table in PROJECTIONS:
            for statement in table.index_sql():
                self._connection.execute(statement)

    def _streams_before(self, facts: Sequence[Fact]) -> dict[str, Stream | None]:
        versions = {fact.subject: fact.stream_version - 1 for fact in reversed(facts)}
        streams = {id: self._streams.get(id) if at else None for id, at in versions.items()}
        if missing := {id: at for id, at in versions.items() if at and not streams[id]}:
            streams |= self._ledger.streams_at(missing)
        return streams


def _projected(facts: Sequence[Fact], streams: dict[str, Stream | None]) -> Rows:
    """It moves `streams` on too."""
    rows, changes = Rows(), []
    buckets = defaultdict[tuple[str, str], dict[str, object]](dict)
    for fact in facts:
        streams[fact.subject], change, entries = advance(streams[fact.subject], fact)
        changes.append(change)
        for name, key, order, value in entries:
            buckets[name, key][order] = value
    store_entries(rows, buckets)
    rows.project(changes)
    return rows


def _drop_retired(connection: Connection) -> None:
    """A table a transaction: holding some while waiting for another could deadlock a reader."""
    query = """SELECT format('%%I.%%I', schemaname, tablename) AS name
               FROM pg_tables WHERE schemaname = %s"""
    for table in connection.execute(query, [RETIRED_SCHEMA]).fetchall():
        connection.execute(f"DROP TABLE {table['name']} CASCADE")
    connection.execute(f"DROP SCHEMA IF EXISTS {RETIRED_SCHEMA} CASCADE")


def _is_stale(connection: Connection) -> bool:
    [found] = connection.execute("SELECT views_version FROM installation")
    return bool(found["views_version"] != views_version())

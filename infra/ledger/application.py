"""The eventsourcing library, which reads the ledger. The writer appends by itself."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import islice
from typing import Any
from uuid import UUID

import orjson
from eventsourcing.application import AggregateNotFoundError, Application
from eventsourcing.persistence import EventStore, JSONTranscoder, Mapper, Notification, StoredEvent
from eventsourcing.postgres import (
    PostgresAggregateRecorder,
    PostgresApplicationRecorder,
    PostgresDatastore,
    PostgresFactory,
    PostgresTrackingRecorder,
)
from eventsourcing.utils import Environment, EnvType
from psycopg import sql
from psycopg.types.json import set_json_loads

from domain.kernel.aggregates import AGGREGATE_KINDS, Aggregate
from domain.kernel.events import Fact
from domain.kernel.stored import load
from infra.ledger import envelope
from infra.ledger.connecting import KEEPALIVE_SETTINGS, connection_options, require_own_sessions
from infra.ledger.fibers import FiberConnection
from infra.ledger.schema import LEDGER_SCHEMA, VIEWS_SCHEMA, migrate
from infra.ledger.streams import Stream, fold
from infra.ledger.versions import unbuilt_in
from projections.event_streams import (
    LATEST,
    Stored,
    events_between,
    since_snapshots,
    stream_events,
    versions_at,
)
from projections.events import EVENTS
from projections.tables import Connection

POOL_SIZE = 16  # one for each thread of `Reads`
POOL_WAIT_SECONDS = 2.5
SESSION_SETTINGS = {
    "search_path": f"{VIEWS_SCHEMA}, {LEDGER_SCHEMA}",
    "TimeZone": "UTC",
    "default_transaction_isolation": "read committed",
    "jit": "off",
    # A paused server loses the lock before the others give up waiting for it.
    "idle_in_transaction_session_timeout": "15s",
    "lock_timeout": "20s",
    **KEEPALIVE_SETTINGS,
}


class Datastore(PostgresDatastore):
    """Lends the caller's own connection, so that the library reads inside its transaction.

    Errors stay psycopg's. The library would retry its own, and a retry has no place in there.
    """

    def __init__(self, url: str) -> None:
        super().__init__(
            "", "", "", "", "", max_overflow=POOL_SIZE - 1, schema=LEDGER_SCHEMA,
            originator_id_type="text",
        )  # fmt: skip
        self.url, self.options = url, connection_options(url)
        self.pool.kwargs = self.options
        # With the database away a query is refused soon, and the next one connects afresh. Left
        # alone, the pool would double its pauses until they outlast the outage by minutes.
        self.pool.timeout, self.pool.reconnect_timeout = POOL_WAIT_SECONDS, 1
        self._bound: ContextVar[Connection | None] = ContextVar("bound", default=None)

    def after_connect_func(self) -> Any:
        return _configure

    def register_type_adapters(self) -> None:
        """Rows travel as JSON, so the library's composite type is not used."""

    def connect(self) -> Connection:
        """A connection outside the pool, for a long-lived owner."""
        connection = FiberConnection.connect(**self.options)
        _configure(connection)
        return connection

    @contextmanager
    def bound_to(self, connection: Connection) -> Iterator[Connection]:
        outer = self._bound.set(connection)
        try:
            yield connection
        finally:
            self._bound.reset(outer)

    @contextmanager
    def get_connection(self) -> Iterator[Connection]:
        if bound := self._bound.get():
            yield bound
        else:
            with self.pool.connection() as connection, self.bound_to(connection):
                yield connection


def _configure(connection: Connection) -> None:
    set_json_loads(orjson.loads, connection)
    connection.execute(
        """SELECT set_config(key, value, false) FROM json_each_text(%s::json)
           UNION ALL SELECT set_config('synchronous_commit', 'on', false)
                     WHERE current_setting('synchronous_commit') = 'off'""",
        [orjson.dumps(SESSION_SETTINGS).decode()],
    )


class Factory(PostgresFactory):
    def __init__(self, env: Environment, datastore: Datastore) -> None:
        self.env = env
        self.datastore = datastore


class Recorder(PostgresApplicationRecorder):
    """The library's statements would find only the recent events, and those compressed."""

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        id, last = str(originator_id), LATEST if lte is None else lte
        with self.datastore.get_connection() as connection:
            events = stream_events(connection, [id], gt or 0, last)[id]
        return list(map(_stored_event, events[:: -1 if desc else 1][:limit]))

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        after, last = max(0, (start or 0) - inclusive_of_start), LATEST if stop is None else stop
        if not topics:
            last = min(last, after + limit)
        with self.datastore.get_connection() as connection:
            events = islice(events_between(connection, after, last, topics), limit)
            return [Notification(*event[1:], event.position) for event in events]


def _stored_event(event: Stored) -> StoredEvent:
    return StoredEvent(event.subject, event.version, event.type, event.state)


class FactMapper(Mapper[str]):
    """The library's own form would not be CloudEvents, and would name a type by its import path."""

    def __init__(self, source: str) -> None:
        self.source = source

    def to_stored_event(self, domain_event: Any) -> StoredEvent:
        fact: Fact = domain_event
        state = envelope.encode(fact, self.source)
        return StoredEvent(fact.subject, fact.stream_version, fact.event.event_type, state)

    def to_domain_event(self, stored_event: StoredEvent) -> Any:
        return envelope.decode(stored_event.state)


class Snapshot(Stream):
    @property
    def originator_version(self) -> int:
        return self.version


class SnapshotMapper(Mapper[str]):
    """Snapshots are written as a projection (projections/snapshots.py), and read here."""

    def to_domain_event(self, stored_event: StoredEvent) -> Any:
        kind = AGGREGATE_KINDS[stored_event.topic]
        state = load(kind, orjson.loads(stored_event.state))
        return Snapshot(state, stored_event.originator_version)


class Ledger(Application[str]):
    """The stored events, and any aggregate at any version."""

    log_section_size = 10_000

    def __init__(self, url: str) -> None:
        require_own_sessions(url)
        self.datastore = Datastore(url)
        with self.datastore.connect() as connection:
            self.installation_id = migrate(connection)
        self.datastore.pool.open()
        self._snapshot_mapper = SnapshotMapper(JSONTranscoder())
        self.tracking = PostgresTrackingRecorder(
            self.datastore, tracking_table_name="rebuild_positions"
        )
        self._is_all_built = False
        super().__init__()

    def construct_env(self, name: str, env: EnvType | None = None) -> Environment:
        # Not os.environ: a stray CIPHER_KEY there would encrypt the public bytes.
        return Environment(name, {"IS_SNAPSHOTTING_ENABLED": "y"})

    def construct_factory(self, env: Environment) -> Any:
        return Factory(env, self.datastore)

    def construct_mapper(self) -> FactMapper:
        return FactMapper(f"/flowledger/{self.installation_id}")

    def construct_recorder(self) -> PostgresApplicationRecorder:
        return Recorder(self.datastore, events_table_name=EVENTS.name)

    def construct_snapshot_store(self) -> EventStore[str]:
        recorder = PostgresAggregateRecorder(self.datastore)
        # No schema is named, so that a rebuild reads the snapshots that it is making.
        select = sql.SQL("SELECT * FROM snapshots WHERE originator_id = %s")
        recorder.select_events_statement = sql.Composed([select])
        return EventStore(self._snapshot_mapper, recorder)

    def stream_at(self, id: str, version: int) -> Stream | None:
        repository: Any = self.repository  # its types admit only the library's own aggregates
        try:
            stream: Stream = repository.get(id, version=version, projector_func=fold)
        except AggregateNotFoundError:
            return None
        return stream

    def streams(self, ids: Sequence[str]) -> dict[str, Stream | None]:
        return self.streams_at(dict.fromkeys(ids, LATEST))

    def streams_at(self, versions: Mapping[str, int]) -> dict[str, Stream | None]:
        """All together, where the repository would take two round trips for each."""
        found: dict[str, Stream | None] = dict.fromkeys(versions)
        with self.datastore.get_connection() as connection:
            for id, items in since_snapshots(connection, versions).items():
                for item in items:
                    mapper: Any = self._snapshot_mapper if item.is_snapshot else self.mapper
                    found[id] = fold(found[id], [mapper.to_domain_event(_stored_event(item))])
        return found

    def streams_as_of(self, ids: Sequence[str], position: int) -> dict[str, Stream | None]:
        """As they were once the event at that position had been recorded."""
        with self.datastore.get_connection() as connection:
            return self.streams_at(versions_at(connection, ids, position))

    def states_at(self, ids: Sequence[str], position: int) -> dict[str, Aggregate]:
        streams = self.streams_as_of(ids, position)
        return {id: stream.state for id, stream in streams.items() if stream}

    def state_at(self, id: str, position: int) -> Aggregate | None:
        return self.states_at([id], position).get(id)

    def facts(
        self, after: int, limit: int, last: int | None = None, types: Sequence[str] = ()
    ) -> list[Fact]:
        """With no types, those of every type."""
        notifications = self.notification_log.select(after + 1, limit, last, types)
        return [envelope.decode(notification.state) for notification in notifications]

    def holds(self, position: int, event_id: str) -> bool:
        return any(fact.id == event_id for fact in self.facts(position - 1, limit=1))

    def unbuilt(self, afresh: bool = False) -> frozenset[str]:
        """The projections that an upgrade has yet to build. Once none is left, it stops asking."""
        if self._is_all_built and not afresh:
            return frozenset()
        with self.datastore.get_connection() as connection:
            names = unbuilt_in(connection)
        self._is_all_built = not names
        return names

    def head(self) -> int:
        return self.recorder.max_notification_id() or 0

"""Filling an empty installation from an export."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial

import orjson

from commands.installation.administering import give_up_work_in_hand
from commands.work import Work
from domain.access.actors import SYSTEM
from domain.audit.contents import Content
from domain.audit.merkle import Frontier
from domain.installation.installation import INSTALLATION, Restored
from domain.kernel.errors import Conflict
from domain.kernel.events import EVENT_TYPES, Fact
from domain.resources.resource import blob_key
from infra.ledger.application import Ledger
from infra.ledger.authentication import Authenticator
from infra.ledger.batch import Command
from infra.ledger.marks import KeptMarks
from infra.ledger.rebuild import Progress, rebuild
from infra.ledger.schema import take_lock
from infra.ledger.writer import Writer
from infra.system.data_folder import DataFolder
from projections.compression import compress_each
from projections.events import last_position
from projections.tables import Connection

BYTES_A_WRITE = 8 << 20

_COLUMNS = {
    "events": ["text", "bigint", "text", "bytea", "bigint", "bytea", "bytea"],
    "log_chunks": ["text", "integer", "bigint", "bytea", "integer[]", "timestamptz"],
}


class Loader:
    """It loads while the export is checked: its rows count only if the transaction commits."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.tree = Frontier()
        self._rows: dict[str, list[tuple[object, ...]]] = {table: [] for table in _COLUMNS}
        self._weight = 0
        self._last_time = ""
        self._installation_version = 0

    def event(self, envelope: bytes) -> None:
        event, hashes = orjson.loads(envelope), self.tree.append(envelope)
        if event["type"] not in EVENT_TYPES:
            raise Conflict(f"It holds {event['type']} events. Upgrade this Flowledger.")
        self._last_time = event["time"]
        self._installation_version += event["subject"] == INSTALLATION
        indexed = (event["subject"], event["streamversion"], event["type"])
        [frame] = compress_each([envelope])
        self._add("events", (*indexed, frame, self.tree.size, hashes, None), len(envelope))

    def content(self, content: Content, pieces: Iterable[bytes]) -> Iterator[bytes]:
        """Stores the pieces as they pass."""
        start = 0
        for piece in pieces:
            if content.attempt:
                row = (content.subject, content.attempt, start, piece, None, None)
                self._add("log_chunks", row, len(piece))
            else:
                statement = """INSERT INTO attachments AS a VALUES (%s, %b) ON CONFLICT (key)
                    DO UPDATE SET content = substr(a.content, 1, %s) || excluded.content"""
                self.connection.execute(statement, [blob_key(content.digest), piece, start])
            start += len(piece)
            yield piece

    def closing_fact(self, event: Restored) -> Fact:
        [row] = self.connection.execute("SELECT clock_timestamp() AS now")
        serial = secrets.token_hex(10)
        return Fact(
            id=f"event_{serial}",
            position=self.tree.size + 1,
            time=max(row["now"], datetime.fromisoformat(self._last_time)),
            subject=INSTALLATION,
            stream_version=self._installation_version + 1,
            project=None,
            actor=SYSTEM.name,
            token_id=None,
            correlation_id=f"cmd_{serial}",
            reason=None,
            event=event,
        )

    def flush(self) -> None:
        for table, rows in self._rows.items():
            with self.connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT BINARY)") as copy:
                copy.set_types(_COLUMNS[table])
                for row in rows:
                    copy.write_row(row)
            rows.clear()
        self._weight = 0

    def _add(self, table: str, row: tuple[object, ...], weight: int) -> None:
        self._rows[table].append(row)
        self._weight += weight
        if self._weight > BYTES_A_WRITE:
            self.flush()


@contextmanager
def restoring(ledger: Ledger, folder: DataFolder, event: Restored) -> Iterator[Loader]:
    """The event that pauses scheduling commits with the rest, so no interruption leaves a ledger
    that would run.
    """
    with ledger.datastore.connect() as connection, connection.transaction():
        take_lock(connection)
        if size := last_position(connection):
            raise Conflict(
                f"This installation has {size} events already. Restore into a new data folder or "
                "an empty database, before its first start."
            )
        connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
        yield (loader := Loader(connection))
        loader.event(ledger.mapper.to_stored_event(loader.closing_fact(event)).state)  # type: ignore[arg-type]
        loader.flush()
        KeptMarks(folder, ledger.installation_id).trust(loader.tree)
        connection.execute("UPDATE installation SET views_version = ''")
        connection.execute("DELETE FROM projection_versions")


def bring_up(
    ledger: Ledger, folder: DataFolder, progress: Progress, has_plans: bool = False
) -> None:
    with ledger.datastore.connect() as connection:
        Authenticator(folder, ledger.installation_id).start(connection)
    rebuild(ledger, progress)
    commit(ledger, folder, [partial(give_up_work_in_hand, has_plans=has_plans)])


def commit(
    ledger: Ledger,
    folder: DataFolder,
    handlers: Iterable[Callable[[Work], None]],
    reason: str | None = None,
) -> None:
    """Without a server."""
    with closing(Writer(ledger, folder=folder)) as writer:
        for handle in handlers:
            [outcome] = writer.commit([Command(SYSTEM, handle, reason, recovery="start")]).outcomes
            if isinstance(outcome, Exception):
                raise outcome

"""Carrying out an order: its events, all that was derived from them, and its logs and files.

The streams concerned are folded twice, as they are and as they will be, and whatever row differs is
replaced. So no read model has to know of erasure, and each ends as a rebuild would make it.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from urllib.parse import quote

import orjson
from psycopg.errors import LockNotAvailable

from domain.access.actors import SYSTEM
from domain.audit.commitments import erase
from domain.audit.contents import contents_of
from domain.audit.values import values_in
from domain.erasures.erasure import ERASING, Erasure, ErasureOrdered
from domain.erasures.finders import Containing
from domain.erasures.finding import Seen
from domain.erasures.spellings import texts_in
from domain.kernel.errors import Rebuilding
from domain.kernel.names import is_id
from domain.resources.resource import blob_key
from infra.ledger import receipts
from infra.ledger.application import Ledger
from infra.ledger.envelope import decode
from infra.ledger.reading import Reads
from infra.ledger.rebuild import Buckets, drop_leftovers
from infra.ledger.schema import LEDGER_SCHEMA, REBUILD_LOCK, VIEWS_SCHEMA, take_lock
from infra.ledger.streams import Stream, advance
from infra.ledger.versions import is_ours, unbuilt_in
from infra.server.progress import delete_reports
from projections.amending import amend
from projections.event_streams import stream_events, stream_lines
from projections.events import last_position, lines_at, scan
from projections.index_entries import store_entries
from projections.packed_logs import delete_logs
from projections.packs import rewrite
from projections.tables import Connection, Rows

EVENTS_A_SCAN = 20_000

_BUSY = "A rebuild or another erasure is under way. Try again soon."


@contextmanager
def alone(ledger: Ledger) -> Iterator[Connection]:
    """No rebuild runs meanwhile, which would copy what is being erased, and no other erasure."""
    with ledger.datastore.connect() as connection, ledger.datastore.bound_to(connection):
        try:  # it queues for a moment, or the short turns of archiving would leave it no gap
            connection.execute(
                f"SET LOCAL lock_timeout = '1s'; SELECT pg_advisory_lock({REBUILD_LOCK})"
            )
        except LockNotAvailable:
            raise Rebuilding(_BUSY) from None
        if unbuilt_in(connection) or not is_ours(connection):
            raise Rebuilding(_BUSY)
        drop_leftovers(connection)
        yield connection


def finish(reads: Reads) -> None:
    """Carry out all that the erasures under way have ordered, without a server."""
    with alone(reads.ledger) as connection:
        with reads.reader(connection, SYSTEM) as reader:
            ids = list(reader.scan(ERASING))
        for id in ids:
            purge_all(connection, id)


def purge_all(connection: Connection, erasure: str) -> None:
    for _, line in stream_lines(connection, erasure):
        if isinstance(order := decode(line).event, ErasureOrdered):
            purge(connection, erasure, order)


def purge(connection: Connection, erasure: str, order: ErasureOrdered) -> None:
    """In one transaction, and safe to repeat. Commands wait only for its last part."""
    change = _Change(connection, erasure, order)
    head = change.read()
    receipts.forget_answers(connection, receipts.holding(connection, change.traces))
    _forget_requests_behind(connection, change.lines)
    files = change.files - referred_to(connection, change.files, order.searched_to, head)
    with connection.transaction():
        if change.lines:
            rewrite(connection, change.lines)
        delete_logs(connection, [(log.instance, log.attempt) for log in order.logs])
        delete_reports(connection, [*change.subjects, *(log.instance for log in order.logs)])
        take_lock(connection)
        now = change.read() if last_position(connection) > head else head
        if change.lines:
            amend(connection, change.old.rows(), change.new.rows())
            latest = receipts.holding(connection, change.traces, after=head - 1)
            receipts.forget_answers(connection, latest)
            # Every writer then drops the states that it has cached.
            connection.execute("UPDATE installation SET id = id")
        files -= referred_to(connection, files, head, now)
        statement = "DELETE FROM attachments WHERE key = ANY(%s)"
        connection.execute(statement, [list(map(blob_key, files))])


def referred_to(
    connection: Connection, files: Collection[str], after: int, last: int, but: Collection[int] = ()
) -> set[str]:
    """Those that an event between the positions refers to, apart from the events at `but`."""
    found: set[str] = set()
    for start in range(after, last, EVENTS_A_SCAN) if files else ():
        for position, line in scan(
            connection, [b'digest":"'], start, min(last, start + EVENTS_A_SCAN)
        ):
            if position not in but:
                found.update(each.digest for each in contents_of(line) if not each.attempt)
        found.intersection_update(files)
    return found


def purge_receipts(connection: Connection, finder: Containing) -> None:
    """A request that recorded nothing may show the text too, and a client's key may be the text."""
    found = receipts.holding(connection, finder.spellings.in_json)
    lines = lines_at(connection, {each["position"] for each in found})
    ours = {position for position, line in lines if Seen(line).project in finder.projects}
    found = [r for r in found if r["position"] in ours or b'"changed":false' in r["answer"]]
    receipts.forget_answers(connection, found)
    keys = (each["key"] for each in found)
    receipts.delete_receipts(connection, [key for key in keys if finder.spellings.are_in(key)])


def _forget_requests_behind(connection: Connection, lines: dict[int, bytes]) -> None:
    """Those of the commands that recorded these events. A receipt is at its command's last."""

    def command_of(line: bytes) -> str:
        return str(orjson.loads(line)["correlationid"])

    found = receipts.next_after(connection, lines) if lines else []
    commands = set(map(command_of, lines.values())) if found else set()
    lasts = lines_at(connection, {each["position"] for each in found})
    ours = {position for position, line in lasts if command_of(line) in commands}
    receipts.forget_requests(connection, (r["key"] for r in found if r["position"] in ours))


def tidy_up(connection: Connection, erasure: Erasure) -> None:
    """The hashes of requests, and the samples of values that the planner keeps."""
    paths = f"[^ ]*/projects/{re.escape(quote(erasure.project))}[/ ]"
    if erasure.with_installation or erasure.selector == "restore":
        paths = f"({paths}|(?![^ ]*/projects/))"
    receipts.forget_requests(connection, receipts.restating(connection, paths))
    query = """SELECT format('%%I.%%I', schemaname, tablename) AS name FROM pg_tables
               WHERE schemaname = ANY(%s)"""
    for table in connection.execute(query, [[LEDGER_SCHEMA, VIEWS_SCHEMA]]).fetchall():
        connection.execute(f"ANALYZE {table['name']}")


class _Projected:
    """All the rows that some streams give."""

    def __init__(self) -> None:
        self._streams: dict[str, Stream] = {}
        self._rows = Rows()
        self._entries: Buckets = defaultdict(dict)

    def add(self, lines: Iterable[bytes]) -> None:
        changes = []
        for fact in map(decode, lines):
            self._streams[fact.subject], change, entries = advance(
                self._streams.get(fact.subject), fact
            )
            changes.append(change)
            for name, key, order, value in entries:
                self._entries[name, key][order] = value
        self._rows.project(changes)

    def rows(self) -> Rows:
        store_entries(self._rows, self._entries)
        return self._rows


class _Change:
    """What an order does to its streams, as far as they have been read."""

    def __init__(self, connection: Connection, erasure: str, order: ErasureOrdered) -> None:
        self._connection, self._erasure = connection, erasure
        self._targets = {(each.subject, each.position): each for each in order.events}
        self._versions = dict.fromkeys((each.subject for each in order.events), 0)
        self.old, self.new = _Projected(), _Projected()
        self.lines: dict[int, bytes] = {}
        self.files = set(order.files)
        self.traces: set[str] = set()
        """Patterns by which to tell an answer that may show what is erased."""

    @property
    def subjects(self) -> list[str]:
        return list(self._versions)

    def read(self) -> int:
        """The events that are new to it. Returns a position that they reach at least."""
        head, by_version = last_position(self._connection), defaultdict(list)
        for subject, version in self._versions.items():
            by_version[version].append(subject)
        events = [
            event
            for version, subjects in by_version.items()
            for stream in stream_events(self._connection, subjects, after=version).values()
            for event in stream
        ]
        events.sort(key=lambda event: event.position)
        self._versions |= {event.subject: event.version for event in events}
        self.old.add(event.state for event in events)
        self.new.add([self._erased(each.subject, each.position, each.state) for each in events])
        return head

    def _erased(self, subject: str, position: int, line: bytes) -> bytes:
        target = self._targets.get((subject, position))
        if target is None or (erased := erase(line, target.values, self._erasure)) == line:
            return line
        for value in values_in(line):
            if value.number in (target.files or ()):
                self.files.add(value.value)
            if value.number in target.values and not (value.erased_by or is_id(subject)):
                texts = texts_in(value.value)  # its view, such as a project's, shows no id
                self.traces.update(
                    re.escape(orjson.dumps(text[:40])[1:-1].decode()) for text in texts if text[7:]
                )
        self.traces.add(re.escape(subject))
        self.lines[position] = erased
        return erased

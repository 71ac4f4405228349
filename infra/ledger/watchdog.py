"""Noticing that the database has lost events or gained foreign ones, or that its clock leapt."""

import logging
import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from domain.audit.findings import Unverified
from domain.audit.merkle import Frontier
from domain.audit.proofs import Span
from domain.installation.installation import INSTALLATION, UNTOUCHED, Installation
from domain.installation.outages import ClockFault, EventSummary, Loss, Outage, clock_fault
from domain.kernel.aggregates import Change
from domain.kernel.errors import Unavailable
from infra.ledger.application import Ledger
from infra.ledger.authentication import Authenticator
from infra.ledger.marks import KeptMarks, Mark
from infra.ledger.streams import Stream
from infra.ledger.tree import span_roots, tree_at
from infra.system.data_folder import DataFolder, UnusableFolder
from projections.events import last_position, remove_after
from projections.packs import last_packed
from projections.tables import Connection

Clock = Callable[[], datetime]

# Unlike CLOCK_MONOTONIC on Linux, this one keeps counting while the machine is suspended.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
log = logging.getLogger(__name__)

EVENTS_REMEMBERED = 500

_NO_OUTAGE = Outage()


class _Reading(NamedTuple):
    time: datetime
    steady: float
    head: int


class Timekeeper:
    """The database's time as last read, plus what a monotonic clock has counted since.

    It starts from this machine's clock, so that a long shutdown does not look like a leap. An
    injected `clock` replaces both, and is never found at fault.
    """

    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock
        self.follow(datetime.now(UTC), head=0)

    def now(self) -> datetime:
        if self._clock:
            return self._clock().astimezone(UTC)
        last = self._last
        return last.time + timedelta(seconds=time.clock_gettime(_STEADY) - last.steady)

    def follow(self, database: datetime, head: int) -> None:
        self._last = _Reading(database, time.clock_gettime(_STEADY), head)

    def fault(self, database: datetime, head: int, head_time: datetime | None) -> ClockFault | None:
        if self._clock or head_time is None:
            return None
        return clock_fault(database, self.now(), head_time, has_grown=head != self._last.head)


class Watchdog:
    """The writer reports each commit to it. Any thread may call `loss` and `clock_fault`."""

    def __init__(
        self, ledger: Ledger, clock: Clock | None = None, folder: DataFolder | None = None
    ) -> None:
        self.time = Timekeeper(clock)
        self.outage = _NO_OUTAGE
        """The outage that the writer found at its last commit, if any."""
        self.highest_head = 0
        """The highest position that any of this server's connections has seen."""
        self._ledger = ledger
        self._kept = KeptMarks(folder, ledger.installation_id) if folder else None
        self._authenticator = Authenticator(folder, ledger.installation_id) if folder else None
        self._last_seen = self._kept.last_seen() if self._kept else None
        self._tree, self._losses = Frontier(), 0
        self._kept_tree = self._tree
        self._written: deque[tuple[Any, ...]] = deque(maxlen=EVENTS_REMEMBERED)

    def loss(self, connection: Connection) -> Loss | None:
        marks = self._marks()  # before the head, or a commit in between would look like a loss
        last = last_position(connection)
        head = self.authentic_tree(connection).size
        loss = self._loss(connection, [*marks, Mark(size=last, root=None, losses=0)], head)
        if loss is None or head >= last:
            return loss
        known = (mark.size for mark in marks if mark.root and mark.losses >= loss.number - 1)
        first_row = last_packed(connection) + 1  # only a server's events are ever packed
        return loss.replace(foreign=last, is_rewritten=head < max([first_row, *known]))

    def authentic_tree(self, connection: Connection) -> Frontier:
        """The ledger, without the rows at its end that no server committed."""
        if self._authenticator:
            return self._authenticator.last_authentic(connection, self._marks)
        return tree_at(connection, last_position(connection))

    def mac(self, tree: Frontier) -> bytes | None:
        return self._authenticator.mac(tree) if self._authenticator else None

    def remove_foreign(self, connection: Connection, loss: Loss) -> None:
        """They are kept in the data folder, as evidence."""
        if loss.is_rewritten or not (self._kept and self._authenticator):
            raise Unavailable(str(loss))
        try:
            self._authenticator.start(connection)
        except UnusableFolder as error:  # they are a server's after all, which has new keys
            raise Unavailable(str(error)) from None
        self._kept.keep_foreign(remove_after(connection, loss.head), loss.number)

    def clock_fault(self, connection: Connection) -> ClockFault | None:
        head_time = self._time_at(head := self.authentic_tree(connection).size)
        [row] = connection.execute("SELECT clock_timestamp() AS now")
        return self.time.fault(row["now"].astimezone(UTC), head, head_time)

    def check(
        self,
        connection: Connection,
        head: int,
        head_time: datetime | None,
        database_time: datetime,
        is_new: bool,
    ) -> Outage:
        """Called under the writer's lock.

        Only a connection that `is_new` can reach a restored or replaced database, so on an old one
        the hashes are compared only if the head has gone back.
        """
        loss = None
        if is_new or self.outage or head < max(self._tree.size, self.highest_head):
            loss = self.loss(connection)
        if not (clock := self.time.fault(database_time, head, head_time)):
            self.time.follow(database_time, head)
        found = Outage(loss=loss, clock=clock) if loss or clock else _NO_OUTAGE
        if found and not self.outage:
            log.error("No command is taken. %s", found)
        elif self.outage and not found:
            log.warning("The outage is over, and commands are taken again.")
        if loss:
            self.save_mark()
        self.outage = found
        return found

    def note_read(self, tree: Frontier, installation: Stream | None) -> None:
        if (losses := installation_in(installation).losses) != self._losses:
            self._written.clear()
        self._tree, self._losses = tree, losses

    def note_written(self, tree: Frontier, changes: Sequence[Change[Any]]) -> None:
        self._tree = tree
        for change in changes[-EVENTS_REMEMBERED:]:
            fact = change.fact
            what = (fact.position, fact.id, fact.time, fact.event.event_type, fact.actor)
            name = change.after.label.partition("[")[0]  # no erasure would reach a key in a file
            self._written.append((*what, fact.project, fact.subject, name))

    def save_mark(self) -> None:
        """Write down how far the ledger got, so that a loss is still noticed after a restart."""
        if self._kept and self._tree is not self._kept_tree:
            try:
                self._kept.keep(
                    Mark.of(self._tree, self._losses).replace(events=self._remembered())
                )
            except OSError as error:
                log.warning("The data folder cannot be written: %s.", error.strerror)
            self._kept_tree = self._tree

    def _remembered(self) -> tuple[EventSummary, ...]:
        fields, rows = list(EventSummary.model_fields), list(self._written)
        return tuple(EventSummary(**dict(zip(fields, row, strict=True))) for row in rows)

    def _marks(self) -> list[Mark]:
        seen = Mark(size=self.highest_head, root=None, losses=self._losses)
        kept = (self._last_seen, self._kept.last_signed() if self._kept else None)
        return [Mark.of(self._tree, self._losses), seen, *filter(None, kept)]

    def _loss(self, connection: Connection, marks: list[Mark], head: int) -> Loss | None:
        if not (missing := [mark for mark in marks if not _holds(connection, mark, head)]):
            return None
        accepted = installation_in(self._ledger.streams([INSTALLATION])[INSTALLATION]).losses
        # An accepted loss still counts until the ledger has grown past the mark, because readers
        # with a cursor at that position would miss the events before it.
        if not (missing := [m for m in missing if m.losses >= accepted or m.size >= head]):
            return None
        return Loss(
            number=1 + max(accepted, *(mark.losses for mark in missing)),
            reached=max(mark.size for mark in missing),
            head=head,
            head_time=self._time_at(head),
            events=self._absent(self._remembered())
            or self._absent(max((mark.events for mark in missing), key=len)),
        )

    def _absent(self, events: tuple[EventSummary, ...]) -> tuple[EventSummary, ...]:
        """Those that the database lacks. A loss takes the end of the ledger, so this bisects."""
        first = bisect_left(events, True, key=lambda e: not self._ledger.holds(e.position, e.id))
        return events[first:]

    def _time_at(self, position: int) -> datetime | None:
        return self._ledger.facts(after=position - 1, limit=1)[0].time if position else None


def installation_in(stream: Stream | None) -> Installation:
    state = stream and stream.state
    return state if isinstance(state, Installation) else UNTOUCHED


def _holds(connection: Connection, mark: Mark, head: int) -> bool:
    if mark.size > head or mark.root is None:
        return mark.size <= head
    try:
        return span_roots(connection, [Span(0, mark.size)])[0].hex() == mark.root
    except Unverified:
        return False

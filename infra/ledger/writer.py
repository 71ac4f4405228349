"""One transaction for many commands, under the lock that makes this server the only writer."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import psycopg

from domain.audit.merkle import Frontier, subtrees
from domain.installation.installation import INSTALLATION
from domain.installation.outages import Outage
from domain.kernel.errors import Invalid, Unavailable
from domain.kernel.events import Fact
from infra.ledger.application import Ledger
from infra.ledger.batch import Command, Outcome, decide_all, rows_of
from infra.ledger.committed import Committed
from infra.ledger.fibers import aside
from infra.ledger.rebuild import views_version
from infra.ledger.receipts import Receipts
from infra.ledger.schema import MIGRATIONS
from infra.ledger.timekeeping import Clock
from infra.ledger.tree import subtree_hashes
from infra.ledger.turns import Turn
from infra.ledger.unit_of_work import UnitOfWork
from infra.ledger.watchdog import Watchdog
from infra.system.data_folder import DataFolder
from projections.events import subjects_between
from projections.tables import Check, Connection

log = logging.getLogger(__name__)

RECONNECT_PAUSES = (0, 0.1, 0.4, 1.5)
MOST_STREAMS_TO_FORGET = 5000
MOST_EVENTS_IN_A_BREATH = 200
TURNS_TO_BE_ALONE = 4  # beside a busy neighbour, all would be decided twice

_IN_DOUBT = (
    "The database went away during the commit, so this may or may not have been recorded. "
    "Send it again with the same Idempotency-Key."
)

# The writer only ever touches rows by key. Plans made while a table was small must stay good.
_PLAN_BY_KEY = """
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_bitmapscan = off
"""


class Commit(NamedTuple):
    outcomes: list[Outcome]
    head: int
    topics: set[str] | None  # the streams and indexes that changed; None if any may have


class _Sent(NamedTuple):
    """A commit that the database has not confirmed."""

    first: Fact
    commit: Commit


class Writer:
    """One commit at a time. The bus calls it in a fiber, so nothing here may block."""

    _committed: Committed
    _frontier: Frontier
    _last_time: datetime
    _is_checked: bool

    def __init__(
        self, ledger: Ledger, clock: Clock | None = None, folder: DataFolder | None = None
    ) -> None:
        self.watchdog = Watchdog(ledger, clock, folder)
        self._ledger = ledger
        self._clock = clock
        self._versions = (len(MIGRATIONS), views_version())
        self._connection: Connection | None = None
        self._turn: Turn | None = None
        self._turns_alone = 0
        self._sent: _Sent | None = None
        self._forget_everything()

    def commit(self, commands: Sequence[Command[Any]]) -> Commit:
        try:
            return self._commit_or_reconnect(commands)
        except Unavailable as error:
            return self._failed([error] * len(commands))
        except Exception as error:
            self.close()
            if len(commands) > 1:  # find the one at fault, and spare its neighbours
                singles = [self.commit([command]) for command in commands]
                head = max(single.head for single in singles)
                return Commit([single.outcomes[0] for single in singles], head, None)
            if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
                return self._failed([Invalid(f"This cannot be stored: {error}")])
            return self._failed([error])

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._turn = self._sent = None
        self._forget_everything()

    def _commit_or_reconnect(self, commands: Sequence[Command[Any]]) -> Commit:
        in_doubt: list[_Sent] = []
        for pause in RECONNECT_PAUSES:
            if pause:
                aside(time.sleep, pause)
            try:
                with self._ledger.datastore.bound_to(self._connected()) as connection:
                    return self._in_kept_turn(connection, commands) or self._in_new_turn(
                        connection, commands, in_doubt
                    )
            except psycopg.Error as error:
                lost = self._connection is None or self._connection.closed
                if not lost and not _is_passing(error):
                    raise
                log.warning("The database is unavailable: %s", error)
                aside(self.watchdog.keep)
                if lost and self._sent:
                    in_doubt.append(self._sent)
                self.close()
                if not lost:
                    break
        if in_doubt:
            raise Unavailable(_IN_DOUBT)
        raise Unavailable("The database is unavailable, and nothing was recorded. Try again soon.")

    def _in_kept_turn(
        self, connection: Connection, commands: Sequence[Command[Any]]
    ) -> Commit | None:
        """None if it must be decided under the lock."""
        turn = self._turn
        # A receipt can be stored without an event, so the head says nothing about receipts.
        if not (turn and turn.is_recent) or any(c.idempotency or c.recovery for c in commands):
            return None
        try:
            check = turn.kept_at(self._frontier.size)
            return self._write(connection, commands, self._now(turn), check)
        except psycopg.errors.SerializationFailure:
            self._sent = None
            return None

    def _in_new_turn(
        self, connection: Connection, commands: Sequence[Command[Any]], in_doubt: list[_Sent]
    ) -> Commit:
        self._turn = None
        turn = Turn.take(connection, self._versions)
        if has_moved := turn.head != self._frontier.size:
            self._catch_up(connection, turn.head)
        outage = self._check(connection, turn)
        for sent in in_doubt:
            if self._ledger.holds(sent.first.position, sent.first.id):
                connection.commit()
                return sent.commit._replace(topics=None)
        if outage:
            return self._in_outage(connection, commands, turn, outage, bool(in_doubt))
        commit = self._write(connection, commands, self._now(turn))
        # A statement that was cut off may yet arrive. Only a newer head rules that out.
        if in_doubt and commit.head == turn.head:
            raise Unavailable(_IN_DOUBT)
        self._turns_alone = 0 if has_moved else self._turns_alone + 1
        self._turn = turn if self._turns_alone >= TURNS_TO_BE_ALONE else None
        return commit._replace(topics=None) if has_moved else commit

    def _check(self, connection: Connection, turn: Turn) -> Outage:
        head_time = self._last_time if turn.head else None
        outage = self.watchdog.check(connection, turn, head_time, is_new=not self._is_checked)
        self._is_checked = True
        if not outage.loss:
            self.watchdog.note_read(self._frontier, self._committed.stream(INSTALLATION))
        return outage

    def _in_outage(
        self,
        connection: Connection,
        commands: Sequence[Command[Any]],
        turn: Turn,
        outage: Outage,
        in_doubt: bool,
    ) -> Commit:
        recovery = commands[0].recovery
        if in_doubt or recovery is None or (recovery == "clock" and outage.loss):
            connection.rollback()
            raise Unavailable(_IN_DOUBT if in_doubt else str(outage))
        now = self._now(turn)
        if outage.clock:
            now = turn.now if recovery == "clock" else max(self._last_time, outage.clock.expected)
        commit = self._write(connection, commands, now)
        self._forget_everything()  # that time holds only if an event was recorded at it
        return commit._replace(topics=None)

    def _now(self, turn: Turn) -> datetime:
        return max(self._last_time, self._clock().astimezone(UTC) if self._clock else turn.now)

    def _catch_up(self, connection: Connection, head: int) -> None:
        """Another server has appended."""
        if 0 < head - self._frontier.size <= MOST_STREAMS_TO_FORGET:
            self._committed.forget(subjects_between(connection, self._frontier.size, head))
        else:
            self._forget_everything()
        self._frontier = Frontier(head, subtree_hashes(connection, subtrees(0, head)))
        if head:
            self._last_time = self._ledger.facts(after=head - 1, limit=1)[0].time

    def _write(
        self,
        connection: Connection,
        commands: Sequence[Command[Any]],
        now: datetime,
        check: Check | None = None,
    ) -> Commit:
        work = UnitOfWork(self._committed, self._frontier.size, now)
        keys = (command.idempotency.key for command in commands if command.idempotency)
        receipts = Receipts(connection, keys, now)
        decide = partial(decide_all, work, commands, receipts)
        outcomes = decide() if all(command.brief for command in commands) else aside(decide)
        store = partial(self._store, connection, work, receipts, outcomes, check)
        return aside(store) if len(work.changes) > MOST_EVENTS_IN_A_BREATH else store()

    def _store(
        self,
        connection: Connection,
        work: UnitOfWork,
        receipts: Receipts,
        outcomes: list[Outcome],
        check: Check | None,
    ) -> Commit:
        indexes = (name for (name, _), changes in work.entries.items() if changes)
        streams, frontier = work.streams, self._frontier.copy()
        commit = Commit(outcomes, work.position, {*streams, *indexes})
        self._sent = _Sent(work.changes[0].fact, commit) if work.changes else None
        self._ledger.recorder.insert_events(
            work.stored_events,
            first_position=work.head + 1,
            hashes=[frontier.append(stored.state) for stored in work.stored_events],
            rows=rows_of(work, receipts),
            check=check,
        )
        if check is None:
            connection.commit()
        self._sent, self._frontier, self._last_time = None, frontier, work.now
        self._committed.absorb(streams, work.entries)
        if not self.watchdog.outage.loss:
            self.watchdog.note_written(frontier, work.changes)
        return commit

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = aside(self._ledger.datastore.connect)
            self._connection.execute(_PLAN_BY_KEY)
        return self._connection

    def _failed(self, errors: list[Outcome]) -> Commit:
        return Commit(errors, 0, set())

    def _forget_everything(self) -> None:
        self._committed = Committed(self._ledger)
        self._frontier, self._is_checked = Frontier(), False
        self._last_time = datetime.min.replace(tzinfo=UTC)


def _is_passing(error: psycopg.Error) -> bool:
    """A full disk or a busy lock says nothing about the commands; an oversized key does."""
    return isinstance(error, psycopg.OperationalError) and not isinstance(
        error, psycopg.errors.ProgramLimitExceeded
    )

"""One transaction for many commands, under the lock that makes this server the only writer."""

import logging
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import psycopg

from domain.audit.merkle import Frontier
from domain.installation.installation import INSTALLATION
from domain.installation.outages import Outage
from domain.kernel.errors import Invalid, Unavailable
from domain.kernel.events import Fact
from infra.ledger.application import Ledger
from infra.ledger.batch import Command, Outcome, Recovery, decide_all, rows_of
from infra.ledger.committed import Committed
from infra.ledger.fibers import in_thread
from infra.ledger.receipts import Receipts
from infra.ledger.schema import MIGRATIONS, WRITER_LOCK
from infra.ledger.unit_of_work import UnitOfWork
from infra.ledger.versions import views_version
from infra.ledger.watchdog import Clock, Watchdog
from infra.system.data_folder import DataFolder
from projections.events import subjects_between
from projections.tables import Connection

log = logging.getLogger(__name__)

RECONNECT_PAUSES = (0, 0.1, 0.4, 1.5)
MOST_STREAMS_TO_FORGET = 5000
MOST_EVENTS_ON_THE_LOOP = 200  # storing more would hold up other requests, so it takes a thread

_IN_DOUBT = (
    "The database went away during the commit, so this may or may not have been recorded. "
    "Send it again with the same Idempotency-Key."
)

# The writer only touches rows by key. A plan cached while a table was small must still use its
# index once the table is large.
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
        self._sent: _Sent | None = None
        self._revision: str | None = None
        self._forget_everything()

    def commit(self, commands: Sequence[Command[Any]]) -> Commit:
        try:
            return self._commit_or_reconnect(commands)
        except Unavailable as error:
            return self._failed([error] * len(commands))
        except Exception as error:
            self.close()
            if len(commands) > 1:  # retry singly, so that only the one at fault fails
                singles = [self.commit([command]) for command in commands]
                head = max(single.head for single in singles)
                return Commit([single.outcomes[0] for single in singles], head, None)
            if isinstance(error, psycopg.DataError | psycopg.errors.ProgramLimitExceeded):
                return self._failed([Invalid(f"This cannot be stored: {error}")])
            return self._failed([error])

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._sent = None
        self._forget_everything()

    def _commit_or_reconnect(self, commands: Sequence[Command[Any]]) -> Commit:
        in_doubt: list[_Sent] = []
        for pause in RECONNECT_PAUSES:
            if pause:
                in_thread(time.sleep, pause)
            try:
                with self._ledger.datastore.bound_to(self._connected()) as connection:
                    return self._transact(connection, commands, in_doubt)
            except psycopg.Error as error:
                lost = self._connection is None or self._connection.closed
                if not lost and not _is_transient(error):
                    raise
                log.warning("The database is unavailable: %s", error)
                in_thread(self.watchdog.save_mark)
                if lost and self._sent:
                    in_doubt.append(self._sent)
                self.close()
                if not lost:
                    break
        if in_doubt:
            raise Unavailable(_IN_DOUBT)
        raise Unavailable("The database is unavailable, and nothing was recorded. Try again soon.")

    def _transact(
        self, connection: Connection, commands: Sequence[Command[Any]], in_doubt: list[_Sent]
    ) -> Commit:
        last, database_time = self._lock(connection)
        if has_moved := last != self._frontier.size:
            self._catch_up(connection, self.watchdog.authentic_tree(connection))
        outage = self._check(connection, last, database_time)
        # A transaction that was cut off held the lock, so it has committed or rolled back by now.
        for sent in in_doubt:
            if self._ledger.holds(sent.first.position, sent.first.id):
                connection.commit()
                return sent.commit._replace(topics=None)
        if outage:
            return self._in_outage(connection, commands, database_time, outage, bool(in_doubt))
        commit = self._write(connection, commands, self._now(database_time))
        return commit._replace(topics=None) if has_moved else commit

    def _lock(self, connection: Connection) -> tuple[int, datetime]:
        """Begin a transaction that holds the lock. Returns the head and the database's time."""
        cursor = connection.execute(f"BEGIN; SELECT * FROM take_turn({WRITER_LOCK})")
        [found] = cursor.set_result(-1)
        if (found["schema_version"], found["views_version"]) != self._versions:
            connection.rollback()
            raise Unavailable("Another version of Flowledger has taken over this database.")
        if found["revision"] != self._revision:  # an erasure may have changed the past
            self._committed, self._revision = Committed(self._ledger), found["revision"]
        return found["head"], found["clock"].astimezone(UTC)

    def _check(self, connection: Connection, last: int, database_time: datetime) -> Outage:
        head = self._frontier.size
        head_time, is_new = self._last_time if head else None, not self._is_checked or head != last
        outage = self.watchdog.check(connection, head, head_time, database_time, is_new)
        self._is_checked = True
        if not outage.loss:
            self.watchdog.note_read(self._frontier, self._committed.stream(INSTALLATION))
        return outage

    def _in_outage(
        self,
        connection: Connection,
        commands: Sequence[Command[Any]],
        database_time: datetime,
        outage: Outage,
        in_doubt: bool,
    ) -> Commit:
        recovery, loss = commands[0].recovery, outage.loss
        try:
            if in_doubt or not _is_taken(recovery, outage):
                raise Unavailable(_IN_DOUBT if in_doubt else str(outage))
            if loss and loss.foreign and not commands[0].dry_run:
                in_thread(self.watchdog.remove_foreign, connection, loss)
                self._committed = Committed(self._ledger)
        except Unavailable:
            connection.rollback()
            raise
        now = self._now(database_time)
        if outage.clock and recovery == "clock":
            now = database_time
        elif outage.clock:
            now = max(self._last_time, outage.clock.expected)
        commit = self._write(connection, commands, now)
        # If no event was recorded at `now`, later commits must not go on from that time.
        self._forget_everything()
        return commit._replace(topics=None)

    def _now(self, database_time: datetime) -> datetime:
        now = self._clock().astimezone(UTC) if self._clock else database_time
        return max(self._last_time, now)

    def _catch_up(self, connection: Connection, tree: Frontier) -> None:
        """Drop from the cache what other servers have changed, and continue from their head."""
        head = tree.size
        is_near = 0 < head - self._frontier.size <= MOST_STREAMS_TO_FORGET
        if is_near and (changed := subjects_between(connection, self._frontier.size, head)):
            self._committed.forget(changed)
        else:
            self._forget_everything()
        self._frontier = tree
        if head:
            self._last_time = self._ledger.facts(after=head - 1, limit=1)[0].time

    def _write(
        self, connection: Connection, commands: Sequence[Command[Any]], now: datetime
    ) -> Commit:
        if self._committed.unbuilt and self._committed.unbuilt != self._ledger.unbuilt():
            self._committed = Committed(self._ledger)  # a projection has been put in place
        work = UnitOfWork(self._committed, self._frontier.size, now)
        keys = (command.idempotency.key for command in commands if command.idempotency)
        receipts = Receipts(connection, keys, now)
        decide = partial(decide_all, work, commands, receipts)
        outcomes = decide() if all(command.brief for command in commands) else in_thread(decide)
        store = partial(self._store, connection, work, receipts, outcomes)
        return in_thread(store) if len(work.changes) > MOST_EVENTS_ON_THE_LOOP else store()

    def _store(
        self, connection: Connection, work: UnitOfWork, receipts: Receipts, outcomes: list[Outcome]
    ) -> Commit:
        indexes = (name for (name, _), changes in work.entries.items() if changes)
        streams, frontier = work.streams, self._frontier.copy()
        commit = Commit(outcomes, work.position, {*streams, *indexes})
        self._sent = _Sent(work.changes[0].fact, commit) if work.changes else None
        rows = rows_of(work, receipts, frontier, self._committed.unbuilt, self.watchdog.mac)
        rows.write(connection)
        connection.commit()
        self._sent, self._frontier, self._last_time = None, frontier, work.now
        self._committed.absorb(streams, work.entries)
        if not self.watchdog.outage.loss:
            self.watchdog.note_written(frontier, work.changes)
        return commit

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = in_thread(self._ledger.datastore.connect)
            self._connection.execute(_PLAN_BY_KEY)
        return self._connection

    def _failed(self, errors: list[Outcome]) -> Commit:
        return Commit(errors, 0, set())

    def _forget_everything(self) -> None:
        self._committed = Committed(self._ledger)
        self._frontier, self._is_checked = Frontier(), False
        self._last_time = datetime.min.replace(tzinfo=UTC)


def _is_taken(recovery: Recovery | None, outage: Outage) -> bool:
    if recovery == "start":
        return not (outage.loss and outage.loss.foreign)
    return recovery == "ledger" or (recovery == "clock" and not outage.loss)


def _is_transient(error: psycopg.Error) -> bool:
    """A full disk or a busy lock may pass. An oversized key, in the same class, does not."""
    return isinstance(error, psycopg.OperationalError) and not isinstance(
        error, psycopg.errors.ProgramLimitExceeded
    )

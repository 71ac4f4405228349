"""One transaction for many commands, under the lock that makes this server the only writer."""

import logging
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import psycopg

from domain.audit.merkle import Frontier, subtrees
from domain.kernel.errors import Invalid, Unavailable
from domain.kernel.events import Fact
from infra.ledger.application import Ledger
from infra.ledger.batch import Command, Outcome, decide_all, rows_of
from infra.ledger.committed import Committed
from infra.ledger.rebuild import views_version
from infra.ledger.receipts import Receipts
from infra.ledger.schema import MIGRATIONS, WRITER_LOCK
from infra.ledger.tree import subtree_hashes
from infra.ledger.unit_of_work import UnitOfWork
from projections.tables import Connection

log = logging.getLogger(__name__)

Clock = Callable[[], datetime]

RECONNECT_PAUSES = (0, 0.1, 0.4, 1.5)
MOST_STREAMS_TO_FORGET = 5000

# The writer only ever touches rows by key. Plans made while a table was small must stay good.
_PLAN_BY_KEY = """
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off;
    SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_bitmapscan = off
"""


class Commit(NamedTuple):
    outcomes: list[Outcome]
    head: int
    topics: set[str] | None  # the streams and indexes that changed; None if any may have


class Writer:
    """Not thread-safe: the bus calls it from one thread."""

    _committed: Committed
    _frontier: Frontier
    _last_time: datetime

    def __init__(self, ledger: Ledger, clock: Clock | None = None) -> None:
        self._ledger = ledger
        self._clock = clock
        self._versions = (len(MIGRATIONS), views_version())
        self._connection: Connection | None = None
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
        self._connection = None
        self._forget_everything()

    def _commit_or_reconnect(self, commands: Sequence[Command[Any]]) -> Commit:
        in_doubt: tuple[Fact, Commit] | None = None
        for pause in RECONNECT_PAUSES:
            if pause:
                time.sleep(pause)
            try:
                with self._ledger.datastore.bound_to(self._connected()) as connection:
                    known_head = self._frontier.size
                    work = self._take_turn(connection)
                    # With the lock in hand, the earlier transaction has ended one way or the other.
                    if in_doubt and self._is_stored(in_doubt[0]):
                        connection.commit()
                        return in_doubt[1]._replace(topics=None)
                    in_doubt = None
                    commit = self._write(connection, work, commands)
                    if work.changes:
                        in_doubt = (work.changes[0].fact, commit)
                    connection.commit()
                    self._committed.absorb(work.streams, work.entries)
                    return commit if work.head == known_head else commit._replace(topics=None)
            except psycopg.Error as error:
                lost = self._connection is None or self._connection.closed
                if not lost and not _is_passing(error):
                    raise
                log.warning("The database is unavailable: %s", error)
                self.close()
                if not lost:
                    break
        if in_doubt:
            raise Unavailable(
                "The database went away during the commit, so this may or may not have been "
                "recorded. Send it again with the same Idempotency-Key."
            )
        raise Unavailable("The database is unavailable, and nothing was recorded. Try again soon.")

    def _take_turn(self, connection: Connection) -> UnitOfWork:
        cursor = connection.execute(f"BEGIN; SELECT * FROM take_turn({WRITER_LOCK})")
        [turn] = cursor.set_result(-1)
        if (turn["schema_version"], turn["views_version"]) != self._versions:
            connection.rollback()
            raise Unavailable("Another version of Flowledger has taken over this database.")
        if turn["head"] != self._frontier.size:
            self._catch_up(connection, turn["head"])
        now = self._clock() if self._clock else turn["clock"]
        self._last_time = max(self._last_time, now.astimezone(UTC))
        return UnitOfWork(self._committed, turn["head"], self._last_time)

    def _catch_up(self, connection: Connection, head: int) -> None:
        """Another server has appended."""
        if 0 < head - self._frontier.size <= MOST_STREAMS_TO_FORGET:
            query = "SELECT originator_id FROM events WHERE notification_id > %s"
            rows = connection.execute(query, [self._frontier.size])
            self._committed.forget(row["originator_id"] for row in rows)
        else:
            self._forget_everything()
        self._frontier = Frontier(head, subtree_hashes(connection, subtrees(0, head)))
        self._last_time = self._ledger.facts(after=head - 1, limit=1)[0].time

    def _write(
        self, connection: Connection, work: UnitOfWork, commands: Sequence[Command[Any]]
    ) -> Commit:
        keys = (command.idempotency.key for command in commands if command.idempotency)
        receipts = Receipts(connection, keys, work.now)
        outcomes = decide_all(work, commands, receipts)
        self._ledger.recorder.insert_events(
            work.stored_events,
            first_position=work.head + 1,
            hashes=[self._frontier.append(stored.state) for stored in work.stored_events],
            rows=rows_of(work, receipts),
        )
        indexes = (name for (name, _), changes in work.entries.items() if changes)
        return Commit(outcomes, work.position, {*work.streams, *indexes})

    def _is_stored(self, fact: Fact) -> bool:
        return any(found.id == fact.id for found in self._ledger.facts(fact.position - 1, limit=1))

    def _connected(self) -> Connection:
        if self._connection is None:
            self._connection = self._ledger.datastore.connect()
            self._connection.execute(_PLAN_BY_KEY)
        return self._connection

    def _failed(self, errors: list[Outcome]) -> Commit:
        return Commit(errors, 0, set())

    def _forget_everything(self) -> None:
        self._committed = Committed(self._ledger)
        self._frontier = Frontier()
        self._last_time = datetime.min.replace(tzinfo=UTC)


def _is_passing(error: psycopg.Error) -> bool:
    """A full disk or a busy lock says nothing about the commands; an oversized key does."""
    return isinstance(error, psycopg.OperationalError) and not isinstance(
        error, psycopg.errors.ProgramLimitExceeded
    )

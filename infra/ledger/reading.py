"""Queries. All but the briefest run in threads, so that none holds up the writer."""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from domain.access.actors import Actor
from domain.kernel.errors import Invalid, Unavailable
from domain.reader import Reader
from infra.ledger import fibers
from infra.ledger.application import Ledger
from infra.ledger.committed import Committed
from infra.ledger.rebuild import refusal
from infra.ledger.schema import VIEWS_SCHEMA
from infra.ledger.unit_of_work import UnitOfWork
from infra.ledger.watchdog import Watchdog
from infra.system.thread_pools import FairPool
from projections.tables import Connection

T = TypeVar("T")

# It holds no lock, so it may think for as long as it likes between queries.
_AS_SNAPSHOT = """
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL idle_in_transaction_session_timeout = 0
"""
# Names resolve as they are now, while the catalogue's rows are read as of the snapshot.
_SAME_VIEWS = f"""
    SELECT FROM pg_namespace WHERE nspname = '{VIEWS_SCHEMA}' AND oid = to_regnamespace(nspname)
    AND NOT EXISTS (
        SELECT FROM projection_versions
        WHERE version IS NULL AND to_regclass('{VIEWS_SCHEMA}.' || quote_ident(name)) IS NOT NULL
    )
"""


class Reads:
    """Each kind of query has threads and connections of its own, so none waits for another kind."""

    def __init__(self, ledger: Ledger, watchdog: Watchdog | None = None) -> None:
        self.ledger = ledger
        self.watchdog = watchdog or Watchdog(ledger)
        self.now = self.watchdog.time.now
        self._urgent = FairPool("urgent", threads=2)
        self._background = FairPool("background", threads=4)
        self._ordinary = FairPool("reader", threads=7, each=3)
        self._costly = FairPool("costly", threads=3, each=1)
        self._own: Connection | None = None  # for one brief query at a time
        self._is_lent = False

    @property
    def urgent(self) -> "Share":
        """For leases and scheduling. Nothing slow may run here."""
        return Share(self, self._urgent)

    def share_of(self, user: Hashable, costly: bool = False) -> "Share":
        return Share(self, self._costly if costly else self._ordinary, user)

    async def run(self, query: Callable[[Connection], T]) -> T:
        """For background services. What a request asks goes through `share_of`."""
        return await Share(self, self._background).run(query)

    async def with_reader(self, actor: Actor, query: Callable[[Reader], T]) -> T:
        return await Share(self, self._background).with_reader(actor, query)

    async def briefly(self, query: Callable[[Connection], T], user: str | None = None) -> T:
        """For a query that does little but wait for a page of rows."""
        if not self._is_lent:
            self._is_lent = True
            try:
                with suppress(psycopg.OperationalError):
                    return await fibers.run(self._on_own_connection, query)
            finally:
                self._is_lent = False
        return await self.share_of(user).run(query)

    @contextmanager
    def reader(self, connection: Connection, actor: Actor) -> Iterator[Reader]:
        """Aggregates and indexes as handlers see them, at one moment, without the writer's lock."""
        with snapshot(connection):
            reader = UnitOfWork(Committed(self.ledger), head=0, now=self.now())
            reader.begin_command(actor, reason=None)
            yield reader

    def close(self) -> None:
        for pool in (self._urgent, self._background, self._ordinary, self._costly):
            pool.close()
        if self._own:
            self._own.close()

    def _on_own_connection(self, query: Callable[[Connection], T]) -> T:
        datastore = self.ledger.datastore
        if self._own and self._own.pgconn.transaction_status != TransactionStatus.IDLE:
            self._own.close()  # it is dead, or its last query was cancelled halfway
            self._own = None
        self._own = self._own or fibers.in_thread(datastore.connect)
        with datastore.bound_to(self._own):
            return _ask(query, self._own, self.ledger)


@dataclass(frozen=True)
class Share:
    """One owner's part of some of the readers' threads."""

    reads: Reads
    pool: FairPool
    owner: Hashable = None

    async def run(self, query: Callable[[Connection], T]) -> T:
        """It may be run twice, if its connection is dead or a rebuild overtakes it."""
        return await self.pool.run(self.owner, self._run, query)

    async def in_thread(self, read: Callable[[], T]) -> T:
        """For one that asks the ledger, which finds the connection by itself."""
        return await self.run(lambda _: read())

    async def with_reader(self, actor: Actor, query: Callable[[Reader], T]) -> T:
        def in_snapshot(connection: Connection) -> T:
            with self.reads.reader(connection, actor) as reader:
                return query(reader)

        return await self.run(in_snapshot)

    def _run(self, query: Callable[[Connection], T], may_retry: bool = True) -> T:
        datastore = self.reads.ledger.datastore
        try:
            with datastore.get_connection() as connection:
                return _ask(query, connection, self.reads.ledger)
        except psycopg.OperationalError as error:
            if not may_retry:
                raise Unavailable("The database is unavailable. Try again soon.") from error
            datastore.pool.check()
            return self._run(query, may_retry=False)


@contextmanager
def snapshot(connection: Connection) -> Iterator[None]:
    """All statements inside see one moment."""
    with connection.transaction():
        connection.execute(_AS_SNAPSHOT)
        try:
            yield
        finally:
            _require_the_same_views(connection)


def _ask(
    query: Callable[[Connection], T], connection: Connection, ledger: Ledger, may_retry: bool = True
) -> T:
    try:
        return query(connection)
    except psycopg.errors.UndefinedTable as error:
        # A projection has no table until it is whole, so no route has to say which ones it reads.
        unbuilt = ledger.unbuilt(afresh=True)
        named = re.findall(r"(?:packed_)?(\w+)", error.diag.message_primary or "")
        if needed := unbuilt.intersection(named):
            raise refusal(ledger, unbuilt, needed) from None
        if not may_retry:
            raise
        return _ask(query, connection, ledger, may_retry=False)  # it has just been put in place
    except StopIteration as error:  # a Future cannot hold it, so the caller would hang
        raise RuntimeError("A query ran off the end of an iterator.") from error
    except psycopg.DataError as error:
        raise Invalid(f"The request holds a value that cannot be right: {error}") from error


def _require_the_same_views(connection: Connection) -> None:
    """After a rebuild's swap, an older snapshot sees the new tables only partly filled."""
    is_usable = connection.info.transaction_status == TransactionStatus.INTRANS
    if is_usable and not connection.execute(_SAME_VIEWS).rowcount:
        raise psycopg.errors.SerializationFailure("The projections were rebuilt during a read.")

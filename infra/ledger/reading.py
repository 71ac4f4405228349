"""Queries. All but the briefest run in threads, so that none holds up the writer."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from commands.work import Reader
from domain.access.actors import Actor
from domain.kernel.errors import Invalid, Unavailable
from infra.ledger import fibers
from infra.ledger.application import POOL_SIZE, Ledger
from infra.ledger.committed import Committed
from infra.ledger.schema import VIEWS_SCHEMA
from infra.ledger.unit_of_work import UnitOfWork
from infra.ledger.writer import Clock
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
"""


class Reads:
    def __init__(self, ledger: Ledger, clock: Clock | None = None) -> None:
        self.ledger = ledger
        self.now: Clock = clock or (lambda: datetime.now(UTC))
        self._threads = ThreadPoolExecutor(POOL_SIZE, "reader")
        self._own: Connection | None = None  # for one brief query at a time
        self._is_lent = False

    def run(self, query: Callable[[Connection], T]) -> asyncio.Future[T]:
        """It may be run twice, if its connection is dead or a rebuild overtakes it."""
        return asyncio.get_running_loop().run_in_executor(self._threads, self._run, query)

    async def briefly(self, query: Callable[[Connection], T]) -> T:
        """Like `run`, for a query that does little but wait for a page of rows."""
        if not self._is_lent:
            self._is_lent = True
            try:
                with suppress(psycopg.OperationalError):
                    return await fibers.run(self._on_own_connection, query)
            finally:
                self._is_lent = False
        return await self.run(query)

    def with_reader(self, actor: Actor, query: Callable[[Reader], T]) -> asyncio.Future[T]:
        def in_snapshot(connection: Connection) -> T:
            with self.reader(connection, actor) as reader:
                return query(reader)

        return self.run(in_snapshot)

    @contextmanager
    def reader(self, connection: Connection, actor: Actor) -> Iterator[Reader]:
        """Aggregates and indexes as handlers see them, at one moment, without the writer's lock."""
        with snapshot(connection):
            reader = UnitOfWork(Committed(self.ledger), head=0, now=self.now())
            reader.begin_command(actor, reason=None)
            yield reader

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._own:
            self._own.close()

    def _on_own_connection(self, query: Callable[[Connection], T]) -> T:
        datastore = self.ledger.datastore
        if self._own and self._own.pgconn.transaction_status != TransactionStatus.IDLE:
            self._own.close()  # it is dead, or its last query was cancelled halfway
            self._own = None
        self._own = self._own or fibers.aside(datastore.connect)
        with datastore.bound_to(self._own):
            return _ask(query, self._own)

    def _run(self, query: Callable[[Connection], T], may_retry: bool = True) -> T:
        try:
            with self.ledger.datastore.get_connection() as connection:
                return _ask(query, connection)
        except psycopg.OperationalError as error:
            if not may_retry:
                raise Unavailable("The database is unavailable. Try again soon.") from error
            self.ledger.datastore.pool.check()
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


def _ask(query: Callable[[Connection], T], connection: Connection) -> T:
    try:
        return query(connection)
    except StopIteration as error:  # a future refuses it, and the caller would wait for ever
        raise RuntimeError("A query ran off the end of an iterator.") from error
    except psycopg.DataError as error:
        raise Invalid(f"The request holds a value that cannot be right: {error}") from error


def _require_the_same_views(connection: Connection) -> None:
    """After a rebuild's swap, an older snapshot sees the new tables only partly filled."""
    is_usable = connection.info.transaction_status == TransactionStatus.INTRANS
    if is_usable and not connection.execute(_SAME_VIEWS).rowcount:
        raise psycopg.errors.SerializationFailure("The projections were rebuilt during a read.")

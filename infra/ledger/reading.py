"""Queries, each on a pooled connection in a thread, so that none holds up the writer."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TypeVar

import psycopg
from psycopg.pq import TransactionStatus

from commands.work import Reader
from domain.access.actors import Actor
from domain.kernel.errors import Invalid, Unavailable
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

    def run(self, query: Callable[[Connection], T]) -> asyncio.Future[T]:
        """It may be run twice, if its connection is dead or a rebuild overtakes it."""
        return asyncio.get_running_loop().run_in_executor(self._threads, self._run, query)

    def with_reader(self, actor: Actor, query: Callable[[Reader], T]) -> asyncio.Future[T]:
        def in_snapshot(connection: Connection) -> T:
            with self.reader(connection, actor) as reader:
                return query(reader)

        return self.run(in_snapshot)

    @contextmanager
    def reader(self, connection: Connection, actor: Actor) -> Iterator[Reader]:
        """Aggregates and indexes as handlers see them, at one moment, without the writer's lock."""
        with connection.transaction():
            connection.execute(_AS_SNAPSHOT)
            reader = UnitOfWork(Committed(self.ledger), head=0, now=self.now())
            reader.begin_command(actor, reason=None)
            try:
                yield reader
            finally:
                _require_the_same_views(connection)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _run(self, query: Callable[[Connection], T], may_retry: bool = True) -> T:
        try:
            with self.ledger.datastore.get_connection() as connection:
                return query(connection)
        except StopIteration as error:  # a future refuses it, and the caller would wait for ever
            raise RuntimeError("A query ran off the end of an iterator.") from error
        except psycopg.DataError as error:
            raise Invalid(f"The request holds a value that cannot be right: {error}") from error
        except psycopg.OperationalError as error:
            if not may_retry:
                raise Unavailable("The database is unavailable. Try again soon.") from error
            self.ledger.datastore.pool.check()
            return self._run(query, may_retry=False)


def _require_the_same_views(connection: Connection) -> None:
    """After a rebuild's swap, an older snapshot sees the new tables only partly filled."""
    is_usable = connection.info.transaction_status == TransactionStatus.INTRANS
    if is_usable and not connection.execute(_SAME_VIEWS).rowcount:
        raise psycopg.errors.SerializationFailure("The projections were rebuilt during a read.")

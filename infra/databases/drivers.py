"""What differs between the drivers of the engines that we know. Any other dialect gets `Driver`."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, event
from sqlalchemy.engine.cursor import FullyBufferedCursorFetchStrategy
from sqlalchemy.exc import DBAPIError

from domain.sql.binding import Argument, Value, pasted
from infra.databases import fine_times
from infra.databases.trino_literals import Objection, with_literals
from infra.worker.running import Failed

CONNECT_SECONDS = 30
LOCK_SECONDS = 600  # tasks that share a database file take turns

_ESCAPES = str.maketrans({"\\": r"\\", "'": r"\'", "\r": r"\r", "\n": r"\n"})
_NO_TRANSACTION = "NONE"
_CALLS = re.compile(r"^\s*(call|execute|begin)\b", re.I | re.M)


class Driver:
    scheme: str | None = None
    """For a URL that names no driver."""
    extra: str | None = None
    has_transactions = True

    def options(self, url: URL) -> dict[str, Any]:
        """For the driver's `connect`. The URL's own come first."""
        return {}

    def prepare(self, engine: Engine) -> None:
        pass

    def warm_up(self) -> None:
        """Once, in a template that has just imported the driver."""

    def connect(self, engine: Engine) -> Connection:
        return engine.connect()

    def canceller(self, connection: Connection) -> Callable[[], object]:
        """What stops the statement that is running, when another thread calls it."""
        cursors: list[Any] = []

        @event.listens_for(connection, "before_cursor_execute")
        def remember(_: Connection, cursor: Any, *rest: Any) -> None:
            cursors[:] = [cursor]

        def cancel() -> None:
            for target in (*cursors, raw):
                for name in ("cancel_operation", "cancel", "interrupt"):
                    if hasattr(target, name):
                        getattr(target, name)()
                        return

        raw = driver_connection(connection)
        return cancel

    def argument(self, value: Value) -> object:
        return value

    def reads_backslashes_otherwise(self, connection: Connection) -> bool:
        """Whether a setting has changed where strings end, for a driver that pastes values in."""
        return False


class Postgres(Driver):
    scheme = "postgresql+psycopg"

    def options(self, url: URL) -> dict[str, Any]:
        return {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "flowledger"}

    def prepare(self, engine: Engine) -> None:
        # What ending AUTOCOMMIT goes back to. Connecting corrects it, unless that asks nothing.
        engine.dialect.default_isolation_level = "READ COMMITTED"
        if engine.dialect.driver == "psycopg":
            from infra.databases.postgres_values import keep_values_exact

            event.listen(engine, "connect", lambda raw, _: keep_values_exact(raw))

    def canceller(self, connection: Connection) -> Callable[[], object]:
        raw = driver_connection(connection)
        return raw.cancel_safe if hasattr(raw, "cancel_safe") else super().canceller(connection)

    def reads_backslashes_otherwise(self, connection: Connection) -> bool:
        info = getattr(driver_connection(connection), "info", None)
        return info is not None and info.parameter_status("standard_conforming_strings") == "off"


class MySql(Driver):
    scheme, extra = "mysql+pymysql", "mysql"
    _NO_BACKSLASH_ESCAPES = 512

    def prepare(self, engine: Engine) -> None:
        event.listen(engine, "after_cursor_execute", self._read_every_result)

    def _read_every_result(
        self, _: Connection, cursor: Any, sql: str, given: Any, context: Any, many: bool
    ) -> None:
        """A procedure's error comes after its results, and SQLAlchemy would only log it as it
        closed the cursor. The last result with rows stands for them all.
        """
        is_streamed = context.execution_options.get("stream_results") and not _CALLS.search(sql)
        if is_streamed or not cursor.description:
            return
        while True:
            if cursor.description:
                last = cursor.description, cursor.fetchall()
                self._refuse_error_rows(*last)
            if not cursor.nextset():
                break
        context.cursor_fetch_strategy = FullyBufferedCursorFetchStrategy(cursor, *last)

    @staticmethod
    def _refuse_error_rows(columns: Sequence[Sequence[str]], rows: Sequence[Sequence[str]]) -> None:
        """ANALYZE, OPTIMIZE, CHECK and REPAIR TABLE report a failure as one of their rows."""
        if [column[0] for column in columns] != ["Table", "Op", "Msg_type", "Msg_text"]:
            return
        for table, operation, kind, text in rows:
            if str(kind).lower() == "error":
                raise Failed(f"The {operation} of {table} failed.", text)

    def canceller(self, connection: Connection) -> Callable[[], object]:
        session = connection.exec_driver_sql("SELECT CONNECTION_ID()").scalar_one()
        connection.rollback()

        def cancel() -> None:
            with connection.engine.connect() as other:
                other.exec_driver_sql(f"KILL {session:d}")

        return cancel

    def reads_backslashes_otherwise(self, connection: Connection) -> bool:
        status = getattr(driver_connection(connection), "server_status", 0)
        return bool(status & self._NO_BACKSLASH_ESCAPES)


class InFile(Driver):
    def options(self, url: URL) -> dict[str, Any]:
        path = file_of(url)
        if path and not path.is_absolute() and not path.exists():
            raise Failed(
                f"{path} would be made in the task's working folder, and removed with it. "
                f"Give the source an absolute path, with four slashes: {url.drivername}:////data/db"
            )
        return {}

    def canceller(self, connection: Connection) -> Callable[[], object]:
        return driver_connection(connection).interrupt  # type: ignore[no-any-return]


class Sqlite(InFile):
    def options(self, url: URL) -> dict[str, Any]:
        return super().options(url) | {"timeout": LOCK_SECONDS}

    def prepare(self, engine: Engine) -> None:
        @event.listens_for(engine, "begin")
        def begin(connection: Connection) -> None:
            # The driver would leave DDL outside. And a reader that turns to writing cannot wait.
            options = connection.get_execution_options()
            if options.get("isolation_level") != "AUTOCOMMIT":
                mode = "DEFERRED" if options.get("only_reads") else "IMMEDIATE"
                connection.exec_driver_sql(f"BEGIN {mode}")

    def argument(self, value: Value) -> object:
        return float(value) if isinstance(value, Decimal) else value


class DuckDb(InFile):
    extra = "duckdb"

    def warm_up(self) -> None:
        import duckdb

        duckdb.default_connection().close()  # it has threads, and a template must have none

    def connect(self, engine: Engine) -> Connection:
        give_up_at = time.monotonic() + LOCK_SECONDS
        while True:
            try:
                return engine.connect()
            except DBAPIError as error:
                if "Could not set lock" not in str(error.orig) or time.monotonic() > give_up_at:
                    raise
                time.sleep(0.05)


class Pasting(Driver):
    """One whose values we write into the statement ourselves."""

    has_transactions = False

    def with_literals(self, connection: Connection, sql: str, found: Sequence[Argument]) -> str:
        return pasted(sql, found, map(self._literal, found))

    def _literal(self, argument: Argument) -> str:
        if not isinstance(value := argument.value, str):
            return f" {Decimal(value):f}"  # the space keeps 10-${n} from starting a comment
        # Hive and Spark would replace ${x} even in a string, but read \{ as {.
        text = value.translate(_ESCAPES).replace("${", "$\\{")
        return f"{argument.cast_to or ''} '{text}'"


class Trino(Pasting):
    extra = "trino"

    def prepare(self, engine: Engine) -> None:
        fine_times.keep_in_trino()
        event.listen(engine, "connect", lambda raw, _: self._follow_transactions(raw))
        event.listen(engine, "rollback", self._roll_back)

    def with_literals(self, connection: Connection, sql: str, found: Sequence[Argument]) -> str:
        return with_literals(sql, found, partial(self._objection, driver_connection(connection)))

    def _follow_transactions(self, raw: Any) -> None:
        """The client knows only of those that it began itself."""

        def follow(response: Any, **_: Any) -> None:
            if started := response.headers.get("X-Trino-Started-Transaction-Id"):
                raw._client_session.transaction_id = started
            elif "X-Trino-Clear-Transaction-Id" in response.headers:
                raw._client_session.transaction_id = _NO_TRANSACTION

        raw._http_session.hooks["response"].append(follow)

    def _roll_back(self, connection: Connection) -> None:
        raw = driver_connection(connection)
        if raw._client_session.transaction_id != _NO_TRANSACTION:
            with suppress(Exception):  # Trino gives it up by itself, some minutes later
                raw.cursor().execute("ROLLBACK").fetchall()

    def _objection(self, raw: Any, sql: str) -> Objection | None:
        from trino.exceptions import TrinoQueryError

        # Outside the script's transaction, which any error would abort.
        session = raw._client_session
        transaction, session.transaction_id = session.transaction_id, _NO_TRANSACTION
        try:
            raw.cursor().execute(f"EXPLAIN (TYPE VALIDATE) {sql}").fetchall()
        except TrinoQueryError as error:
            return Objection(str(error.error_name), error.message)
        finally:
            session.transaction_id = transaction
        return None


class Hive(Pasting):
    scheme, extra = "hive", "hive"
    _UNDER_WAY = (0, 1, 7)  # initialized, running, pending
    _FINISHED = 2

    def prepare(self, engine: Engine) -> None:
        fine_times.keep_in_hive()
        event.listen(engine, "do_execute", self._execute)
        event.listen(engine, "do_execute_no_params", lambda c, sql, _: self._execute(c, sql, None))

    def _execute(self, cursor: Any, sql: str, arguments: Any, *_: Any) -> bool:
        """Only a statement that was started asynchronously has a handle to cancel it by."""
        cursor.execute(sql, arguments, async_=True)
        pause = 0.01
        while (status := cursor.poll(get_progress_update=False)).operationState in self._UNDER_WAY:
            time.sleep(pause := min(pause * 1.5, 1))
        if status.operationState != self._FINISHED:
            from pyhive.exc import OperationalError  # type: ignore[import-not-found,import-untyped,unused-ignore]

            raise OperationalError(status.errorMessage or "It was cancelled on the server.")
        return True


class Impala(Pasting):
    extra = "impala"


DRIVERS: dict[str, Driver] = {
    **dict.fromkeys(["postgresql", "postgres"], Postgres()),
    **dict.fromkeys(["mysql", "mariadb"], MySql()),
    **dict.fromkeys(["hive", "spark"], Hive()),
    "sqlite": Sqlite(),
    "duckdb": DuckDb(),
    "trino": Trino(),
    "impala": Impala(),
}


def driver_connection(connection: Connection) -> Any:
    return connection.connection.driver_connection


def file_of(url: URL) -> Path | None:
    name = url.database or ""
    is_file = url.get_backend_name() in ("sqlite", "duckdb") and name and ":" not in name
    return Path(name) if is_file else None

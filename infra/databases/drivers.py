"""What differs between the drivers of the engines that we know. Any other dialect gets `Driver`."""

import time
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, event
from sqlalchemy.exc import DBAPIError

from domain.sql.binding import Value
from infra.worker.running import Failed

CONNECT_SECONDS = 30
LOCK_SECONDS = 600  # tasks that share a database file take turns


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


class Trino(Driver):
    extra, has_transactions = "trino", False


class Hive(Driver):
    scheme, extra, has_transactions = "hive", "hive", False
    _UNDER_WAY = (0, 1, 7)  # initialized, running, pending
    _FINISHED = 2

    def prepare(self, engine: Engine) -> None:
        event.listen(engine, "do_execute", self._execute)
        event.listen(engine, "do_execute_no_params", lambda c, sql, _: self._execute(c, sql, None))

    def argument(self, value: Value) -> object:
        if "${" in str(value):
            raise Failed("A value holds ${, which Hive would replace even inside a string.")
        return float(value) if isinstance(value, Decimal) else value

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


class Impala(Driver):
    extra, has_transactions = "impala", False

    def prepare(self, engine: Engine) -> None:
        from impala.interface import _bind_parameters  # type: ignore[import-not-found,import-untyped,unused-ignore]

        @event.listens_for(engine, "do_execute")
        def execute(cursor: Any, sql: str, arguments: Any, _: Any) -> bool:
            # Left to itself, impyla takes the `:mm` of 'HH:mm' for a parameter.
            named = dict(arguments or {})
            cursor.execute(sql % {name: _bind_parameters("?", [named[name]]) for name in named})
            return True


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

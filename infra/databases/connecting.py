"""From a data source's name to a connection whose running statement a kill cancels."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlalchemy import URL, Connection, CursorResult, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError

from domain.kernel.errors import Invalid
from domain.kernel.redaction import redacted
from domain.sql.binding import Bound, arguments, bind
from domain.sql.syntax import Syntax, engine_of, syntax_of
from domain.task_types.paths import STORES
from infra.databases.drivers import DRIVERS, Driver, Pasting, Postgres, driver_connection
from infra.worker.running import Failed, RunningTask, missing

Result = CursorResult[*tuple[Any, ...]]

_NAMED_IN_ERRORS = ("table", "column", "constraint", "datatype")
_ERROR_NUMBER = re.compile(r" \(error \d+\)$")


class Database(NamedTuple):
    connection: Connection
    engine: str
    driver: Driver

    @property
    def syntax(self) -> Syntax:
        return syntax_of(self.engine)

    def execute(self, sql: str, values: dict[str, str] | None = None) -> Result:
        """One statement as a user wrote it, with those of `values` that it names bound."""
        connection, values = self.connection, values or {}
        try:
            if isinstance(self.driver, Pasting):
                found = list(arguments(sql, self.syntax, values))
                bound, given = Bound(self.driver.with_literals(connection, sql, found), ())
            else:
                bound, given = bind(sql, self.syntax, values, connection.dialect.paramstyle)
        except Invalid as refusal:
            raise Failed(refusal.problems[0].message) from None
        if not given:
            return connection.exec_driver_sql(bound, execution_options={"no_parameters": True})
        if "\\" in sql and self.driver.reads_backslashes_otherwise(connection):
            raise Failed(
                "This session reads backslashes in strings in a way of its own, so a statement "
                "cannot have both a backslash and a parameter."
            )
        adapt = self.driver.argument
        with _typed_by_their_place(connection):
            if isinstance(given, dict):
                return connection.exec_driver_sql(bound, {n: adapt(given[n]) for n in given})
            return connection.exec_driver_sql(bound, tuple(map(adapt, given)))


@contextmanager
def connect(task: RunningTask, source: str, text_only: bool = False) -> Iterator[Database]:
    """What is not committed by the end is rolled back. `text_only` promises that SQLAlchemy will
    neither build a statement nor reflect, which saves asking PostgreSQL about itself.
    """
    name = engine_of(url := task.url_of(source))
    if name in STORES:
        raise Failed(f"{source} is an object store: it has files, and no tables or SQL.")
    driver = DRIVERS.get(name, Driver())
    try:
        connection = driver.connect(_engine(parsed(url), driver, text_only))
    except Failed:
        raise
    except Exception as error:
        raise Failed(f"Could not connect to {source}: {cause_of(error)}") from None
    with connection, task.on_kill(driver.canceller(connection)):
        yield Database(connection, name, driver)


def warm_up(scheme: str) -> None:
    """Import a driver, and all that SQLAlchemy imports on first use. It connects to no server."""
    name = engine_of(scheme)
    driver = DRIVERS.get(name, Driver())
    _engine(parsed(f"{scheme}://"), driver)
    driver.warm_up()
    syntax_of(name).bare("")  # compiles its pattern
    with _engine(make_url("sqlite://"), DRIVERS["sqlite"]).begin() as connection:
        connection.exec_driver_sql("SELECT 1").all()


def parsed(url: str) -> URL:
    try:
        found = make_url(url)
    except (ArgumentError, ValueError):
        raise Failed("The data source's URL cannot be read. Set it again.") from None
    scheme = found.drivername.lower()
    return found.set(drivername=DRIVERS.get(scheme, Driver()).scheme or scheme)


def cause_of(error: Exception) -> str:
    """The driver's own words. SQLAlchemy's would add the statement's values and a link."""
    cause = getattr(error, "orig", None) or error
    if hasattr(cause, "error_name"):  # Trino's, whose text is a repr
        return str(getattr(cause, "message", cause))
    match cause.args:
        case (int(code), str(message)):
            return f"{message} (error {code})"
    return str(cause).strip() or type(cause).__name__


def failure(opening: str, error: Exception, *written: str) -> Failed:
    """For an error that may quote rows. `written` is the SQL and the names that it may repeat."""
    if isinstance(error, Failed):
        return Failed(f"{opening}{error}", error.detail)
    cause, original = cause_of(error), getattr(error, "orig", None) or error
    about = getattr(original, "diag", None)  # PostgreSQL says which names it means
    names = [getattr(about, f"{kind}_name", None) or "" for kind in _NAMED_IN_ERRORS]
    code = _ERROR_NUMBER.search(cause) if isinstance(next(iter(original.args), ""), int) else None
    said = redacted(cause[: code.start()] if code else cause, [*written, *names])
    said += code[0] if code else ""
    return Failed(opening + said, None if said == cause else cause)


def _engine(url: URL, driver: Driver, text_only: bool = False) -> Engine:
    options = {name: value for name, value in driver.options(url).items() if name not in url.query}
    # Looking hstore up would cost every connection a query.
    quick = {"use_native_hstore": False, "_initialize": not text_only}
    plain = quick if url.drivername == Postgres.scheme else {}
    try:
        engine = create_engine(url, poolclass=NullPool, connect_args=options, **plain)
    except (NoSuchModuleError, ModuleNotFoundError) as error:
        is_ours = "+" not in url.drivername or url.drivername == driver.scheme
        if driver.extra and is_ours:
            raise missing(f"The driver for {url.get_backend_name()}", driver.extra) from None
        package = getattr(error, "name", None) or "<its SQLAlchemy dialect>"
        raise Failed(
            f"No driver for {url.drivername} is installed on this worker. "
            f"Run: pip install {package}"
        ) from None
    driver.prepare(engine)
    return engine


@contextmanager
def _typed_by_their_place(connection: Connection) -> Iterator[None]:
    """PostgreSQL takes no parameters in a view, a SET or `:x IS NULL`, so psycopg quotes them."""
    if connection.dialect.driver != "psycopg":
        yield
        return
    from psycopg import ClientCursor

    raw = driver_connection(connection)
    before, raw.cursor_factory = raw.cursor_factory, ClientCursor
    try:
        yield
    finally:
        raw.cursor_factory = before

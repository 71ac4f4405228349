"""Making the project's functions callable on one connection."""

import json
import runpy
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from domain.functions.files import definition_file, resource_file
from domain.sql.statements import statements
from infra.databases.connecting import Database, failure
from infra.databases.drivers import driver_connection
from infra.worker.running import Failed, require


def register(database: Database, names: Iterable[str]) -> None:
    for name in names:
        definition = json.loads(Path(definition_file(name)).read_bytes())
        path = Path(resource_file(name, definition["resource"])).absolute()
        try:
            _BY_SUFFIX[path.suffix.lower()](database, name, definition["symbol"] or name, path)
            database.connection.commit()
        except Exception as error:
            raise failure(f"The function {name} could not be made: ", error, name) from None


def _from_python(database: Database, name: str, symbol: str, path: Path) -> None:
    if not callable(function := runpy.run_path(str(path)).get(symbol)):
        raise Failed(f"{path.name} has no function {symbol}.")
    raw = driver_connection(database.connection)
    if database.engine == "duckdb":
        require("numpy", "duckdb")
        # Its types are its annotations, and as in SQLite it sees and may return None.
        raw.create_function(name, function, null_handling="special")
    else:
        raw.create_function(name, -1, _showing_errors(function))


def _showing_errors(function: Callable[..., Any]) -> Callable[..., Any]:
    """SQLite says only that a function raised something."""

    def call(*arguments: Any) -> Any:
        try:
            return function(*arguments)
        except Exception:
            traceback.print_exc()
            raise

    return call


def _from_sql(database: Database, name: str, symbol: str, path: Path) -> None:
    if database.engine in ("postgresql", "postgres"):  # two replacements at once fail one
        database.execute("SELECT pg_advisory_xact_lock(hashtext(:name))", {"name": name})
    for statement in statements(path.read_text("utf-8-sig"), database.syntax):
        if (result := database.execute(statement.text)).returns_rows:
            result.all()  # an error may follow the first row


def _from_jar(database: Database, name: str, symbol: str, path: Path) -> None:
    create = f"CREATE TEMPORARY FUNCTION `{name}` AS :symbol USING JAR :jar"
    database.execute(create, {"symbol": symbol, "jar": path.as_uri()})


_BY_SUFFIX = {".py": _from_python, ".sql": _from_sql, ".jar": _from_jar}

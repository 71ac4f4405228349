from collections.abc import Iterable, Mapping
from typing import Any, ClassVar

from sqlalchemy import inspect
from sqlalchemy.types import NullType

from domain.task_types.columns import TEXT, ColumnType, Kind, column_type
from infra.databases.connecting import Database
from infra.databases.drivers import driver_connection
from infra.databases.names import quoted, quoted_table
from infra.task_types.sync.rows import Array, Rows, spooled, typed

Columns = dict[str, ColumnType]
Spellings = Mapping[Kind, str]


class Store:
    """By SQLAlchemy and the standard driver interface alone."""

    spellings: ClassVar[Spellings] = {}
    """Of each kind in a new table, where that is not its own name."""
    ddl_commits = False

    def __init__(self, database: Database) -> None:
        self.database, self.execute = database, database.execute
        self.raw = driver_connection(database.connection)

    def prepare(self, writes: bool) -> None:
        self.database.connection.execution_options(only_reads=not writes)

    def name(self, column: str) -> str:
        return quoted(self.database, column)

    def table(self, table: str) -> str:
        return quoted_table(self.database, table)

    def has(self, table: str) -> bool:
        schema, _, name = table.rpartition(".")
        return inspect(self.database.connection).has_table(name, schema or None)

    def columns(self, table: str) -> Columns:
        schema, _, name = table.rpartition(".")
        found = inspect(self.database.connection).get_columns(name, schema or None)
        return {each["name"]: self._type_of(each["type"]) for each in found}

    def declared(self, table: str) -> Columns:
        """The types of a table's columns, where they say more than `read` could tell."""
        return {}

    def cursor_types(self, table: str | None, query: str, values: dict[str, str]) -> Columns:
        """The columns that the engine can be trusted to compare with a literal of their type."""
        found = self.columns(table).items() if table else ()
        return {name: type for name, type in found if type.kind == "integer"}

    def read(self, query: str, values: dict[str, str]) -> Rows:
        connection = self.database.connection.execution_options(stream_results=True)
        result = self.execute(query, values)
        connection.execution_options(stream_results=False)
        return spooled(list(result.keys()), result.yield_per(500))

    def spelling(self, type: ColumnType) -> str:
        return str(type) if type.precision else self.spellings.get(type.kind, type.kind)

    def claim(self, table: str, alone: bool) -> None:
        """Before it is written. `alone` keeps other writers out until the commit."""

    def write(self, table: str, rows: Rows) -> None:
        insert, mark = self._insert(table, rows), "?"
        if self.database.connection.dialect.paramstyle != "qmark":
            insert, mark = insert.replace("%", "%%"), "%s"
        insert += f" VALUES ({', '.join([mark] * len(rows.names))})"
        for batch in rows.batches:
            if some := list(zip(*map(self._values, batch, rows.types), strict=True)):
                self.database.connection.exec_driver_sql(insert, some)

    def update(self, table: str, other: str, matching: str, columns: Iterable[str]) -> str:
        changes = ", ".join(f"{name} = {other}.{name}" for name in columns)
        return f"UPDATE {table} SET {changes} FROM {other} WHERE {matching}"

    def _insert(self, table: str, rows: Rows) -> str:
        return f"INSERT INTO {self.table(table)} ({', '.join(map(self.name, rows.names))})"

    def _values(self, texts: Array, type: ColumnType) -> list[Any]:
        return list(typed(texts, type).to_pylist())

    def _type_of(self, type: Any) -> ColumnType:
        dialect = self.database.connection.dialect
        return TEXT if isinstance(type, NullType) else column_type(type.compile(dialect)) or TEXT

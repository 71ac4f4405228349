import select
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

from domain.sql.binding import bind
from domain.task_types.columns import TEXT, ColumnType, column_type
from infra.task_types.sync.csv_files import csv_lines
from infra.task_types.sync.engines.store import Columns, Spellings, Store
from infra.task_types.sync.rows import Rows, from_texts


class Postgres(Store):
    """COPY both ways. Its text for any type is what it reads back, so all types survive."""

    spellings: ClassVar[Spellings] = {
        "integer": "bigint",
        "float": "double precision",
        "binary": "bytea",
    }

    def prepare(self, writes: bool) -> None:
        if not writes:  # several tables are read as of one moment
            self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self.execute("SET LOCAL DateStyle = ISO; SET LOCAL client_encoding = UTF8")
        self.execute("SET LOCAL bytea_output = hex; SET LOCAL extra_float_digits = 3")

    def has(self, table: str) -> bool:
        found = self.execute("SELECT to_regclass(:name)", {"name": self.table(table)})
        return found.scalar() is not None

    def columns(self, table: str) -> Columns:
        return self.cursor_types(table, f"SELECT * FROM {self.table(table)}", {})

    def cursor_types(self, table: str | None, query: str, values: dict[str, str]) -> Columns:
        return dict(self._description(query, values))

    def read(self, query: str, values: dict[str, str]) -> Rows:
        def rows() -> Iterator[Any]:
            sql, given = bind(query, self.database.syntax, values, "pyformat")
            with self.raw.cursor().copy(f"COPY ({sql}\n) TO STDOUT", given or None) as copy:
                yield from copy.rows()

        found = self._description(query, values)
        return Rows([name for name, _ in found], [type for _, type in found], from_texts(rows()))

    def claim(self, table: str, alone: bool) -> None:
        if alone:
            self.execute(f"LOCK {self.table(table)} IN SHARE ROW EXCLUSIVE MODE")

    def write(self, table: str, rows: Rows) -> None:
        names = ", ".join(map(self.name, rows.names))
        statement = f"COPY {self.table(table)} ({names}) FROM STDIN (FORMAT csv)"
        with self.raw.cursor().copy(statement) as copy, ThreadPoolExecutor(1) as sender:
            sent = sender.submit(lambda: None)
            for lines in map(csv_lines, rows.batches):  # made while the last ones are sent
                sent.result()
                sent = sender.submit(self._send, copy, lines)
            sent.result()

    def _send(self, copy: Any, lines: Any) -> None:
        copy.write(memoryview(lines).cast("B"))
        while self.raw.pgconn.flush():  # or libpq would buffer all that the server is behind
            select.select([], [self.raw.pgconn.socket], [], 1)

    def _description(self, query: str, values: dict[str, str]) -> list[tuple[str, ColumnType]]:
        result = self.execute(f"SELECT * FROM ({query}\n) AS q LIMIT 0", values)
        found: Any = result.cursor.description
        return [(each.name, column_type(each.type_display) or TEXT) for each in found]

from collections.abc import Iterator
from typing import Any, ClassVar

import pyarrow as pa

from domain.sql.binding import bind
from infra.task_types.sync.engines.store import Columns, Spellings, Store
from infra.task_types.sync.rows import Rows, from_arrow, typed


class DuckDb(Store):
    """Arrow both ways."""

    spellings: ClassVar[Spellings] = {
        "integer": "bigint",
        "float": "double",
        "decimal": "text",
        "binary": "blob",
    }

    def has(self, table: str) -> bool:
        *_, schema, name = ["", *table.split(".")]
        tables = (
            "SELECT 1 FROM information_schema.tables WHERE lower(table_name) = lower(:name) "
            "AND lower(table_schema) = lower(coalesce(nullif(:schema, ''), current_schema()))"
        )
        return bool(self.execute(tables, {"name": name, "schema": schema}).all())

    def columns(self, table: str) -> Columns:
        return self.cursor_types(table, f"SELECT * FROM {self.table(table)}", {})

    def cursor_types(self, table: str | None, query: str, values: dict[str, str]) -> Columns:
        rows = from_arrow(self._arrow(f"SELECT * FROM ({query}\n) LIMIT 0", values).schema, ())
        return dict(zip(rows.names, rows.types, strict=True))

    def read(self, query: str, values: dict[str, str]) -> Rows:
        def batches() -> Iterator[Any]:
            yield from self._arrow(query, values)

        schema = self._arrow(f"SELECT * FROM ({query}\n) LIMIT 0", values).schema
        return from_arrow(schema, batches())

    def write(self, table: str, rows: Rows) -> None:
        places = [f"c{place}" for place in range(len(rows.names))]
        for batch in rows.batches:
            columns = list(map(typed, batch, rows.types))
            self.raw.register("flowledger_batch", pa.table(columns, places))
            self.execute(f"{self.insert(table, rows.names)} FROM flowledger_batch")

    def primary_key(self, table: str) -> list[str]:
        described = self.execute(f"DESCRIBE {self.table(table)}").all()
        return [each.column_name for each in described if each.key == "PRI"]

    def change(self, statement: str) -> int:
        return int(self.execute(statement).scalar_one())

    def _arrow(self, query: str, values: dict[str, str]) -> Any:
        sql, given = bind(query, self.database.syntax, values, "qmark")
        self.raw.execute(sql, list(given))
        return self.raw.to_arrow_reader(4096)

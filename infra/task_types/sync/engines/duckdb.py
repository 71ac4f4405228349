import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, ClassVar

import pyarrow as pa

from domain.sql.binding import bind
from domain.task_types.columns import TEXT, ColumnType
from infra.task_types.sync import nested
from infra.task_types.sync.engines.store import Columns, Spellings, Store
from infra.task_types.sync.limits import SINGLE, Limit, chained, places, second_digits
from infra.task_types.sync.rows import Rows, from_arrow, typed
from infra.worker.running import Failed

_LOST_IN_ARROW = re.compile(r"\b(bit|interval|time with time zone|uhugeint|bignum)($|[\[,)])")
_OWN_TYPES = {
    **dict.fromkeys(["utinyint", "usmallint", "uinteger"], ColumnType("integer")),
    **dict.fromkeys(["uhugeint", "bignum"], ColumnType("decimal")),
    **dict.fromkeys(["timestamp_s", "timestamp_ms", "timestamp_ns"], ColumnType("timestamp")),
    "ubigint": ColumnType("decimal", 20),
    "hugeint": ColumnType("decimal", 38),
    "timestamp with time zone": ColumnType("timestamptz"),
    "time_ns": ColumnType("time"),
    "bit": ColumnType("text", bits=0),
}
_LIMITS = {
    **dict.fromkeys(["uhugeint", "bignum"], places(0)),
    "float": SINGLE,
    "time": second_digits(6),
    "timestamp_s": second_digits(0),
    "timestamp_ms": second_digits(3),
}


class DuckDb(Store):
    """Arrow both ways."""

    spellings: ClassVar[Spellings] = {
        "integer": "bigint",
        "float": "double",
        "decimal": "text",
        "binary": "blob",
    }
    widest_decimal = (38, 38)

    def has(self, table: str) -> bool:
        return bool(self._about("SELECT 1 FROM information_schema.tables", "table_schema", table))

    def natives(self, table: str) -> dict[str, str]:
        described = self.execute(f"DESCRIBE {self.table(table)}")
        return {each.column_name: each.column_type.lower() for each in described}

    def stated(self, table: str | None, query: str, values: dict[str, str]) -> dict[str, str]:
        return dict(self._described(query, values))

    def notes(self, table: str) -> dict[str, str]:
        query = "SELECT column_name, coalesce(comment, '') FROM duckdb_columns()"
        return dict(self._about(query, "schema_name", table))

    def cursor_types(self, table: str | None, query: str, values: dict[str, str]) -> Columns:
        return {name: self._type_of(native) for name, native in self._described(query, values)}

    def read(self, query: str, values: dict[str, str]) -> Rows:
        def batches() -> Iterator[Any]:
            yield from self._arrow(exact, values)

        natives = dict(self._described(query, values))
        listed = (
            f"CAST({column} AS varchar) AS {column}" if _LOST_IN_ARROW.search(native) else column
            for column, native in zip(map(self.name, natives), natives.values(), strict=True)
        )
        exact = f"SELECT {', '.join(listed)} FROM ({query}\n)"
        rows = from_arrow(self._arrow(f"{exact} LIMIT 0", values).schema, batches())
        return rows._replace(types=list(map(self._type_of, natives.values())))

    def write(self, table: str, rows: Rows) -> int:
        names = [f"c{place}" for place in range(len(rows.names))]
        types, stored = self._sent_as(table, rows), self.columns(table)
        # Straight from text to a list or a struct, it would drop the backslash of each escape.
        listed = ", ".join(
            f"CAST({place} AS json)" if stored[name].kind == type.kind == "json" else place
            for place, name, type in zip(names, rows.names, types, strict=True)
        )
        count = 0
        for batch in rows.batches:
            self.raw.register("flowledger_batch", pa.table(list(map(typed, batch, types)), names))
            self.execute(f"{self.insert(table, rows.names)} SELECT {listed} FROM flowledger_batch")
            count += len(batch[0])
        return count

    def primary_key(self, table: str) -> list[str]:
        described = self.execute(f"DESCRIBE {self.table(table)}").all()
        return [each.column_name for each in described if each.key == "PRI"]

    def can_retry(self, table: str, key: Sequence[str]) -> bool:
        """It has no savepoints. Only a constraint between rows makes their order matter."""
        query = (
            "SELECT constraint_column_names FROM (FROM duckdb_constraints() "
            "WHERE constraint_type NOT IN ('CHECK', 'NOT NULL'))"
        )
        constraints = self._about(query, "schema_name", table)
        return all(set(names) == set(key) for (names,) in constraints) and not self._about(
            "SELECT 1 FROM (FROM duckdb_indexes() WHERE is_unique)", "schema_name", table
        )

    def succeeds(self, work: Callable[[], None]) -> bool:
        """A merge makes its own checks before it writes."""
        with suppress(Failed):
            work()
            return True
        return False

    def change(self, statement: str) -> int:
        return int(self.execute(statement).scalar_one())

    def _about(self, query: str, schema_column: str, table: str) -> list[Any]:
        *_, schema, name = ["", *table.split(".")]
        query += f" WHERE lower(table_name) = lower(:name) AND lower({schema_column}) = "
        query += "lower(coalesce(nullif(:schema, ''), current_schema()))"
        return [tuple(row) for row in self.execute(query, {"name": name, "schema": schema})]

    def _type_of(self, native: str) -> ColumnType:
        if native.endswith("]") or native.startswith(("struct(", "map(", "union(")):
            return TEXT if _LOST_IN_ARROW.search(native) else ColumnType("json")
        return _OWN_TYPES.get(native) or super()._type_of(native)

    def _limit(self, native: str, type: ColumnType) -> Limit | None:
        if native == "json" or self._type_of(native).kind != "json":
            return _LIMITS.get(native)
        whole = self.raw.dtype(native)
        parts = {name: str(part).lower() for name, part in whole.children}
        if whole.id != "struct":
            return self._inside(None, parts.get("child") or parts.get("value", ""))
        return chained(self._inside(name, part) for name, part in parts.items())

    def _inside(self, key: str | None, native: str) -> Limit | None:
        type = self._type_of(native)
        return nested.inside(nested.in_json(key), type, self._limit(native, type))

    def _described(self, query: str, values: dict[str, str]) -> list[tuple[str, str]]:
        self._run(f"SELECT * FROM ({query}\n) LIMIT 0", values)
        return [(name, str(type).lower()) for name, type, *_ in self.raw.description]

    def _run(self, query: str, values: dict[str, str]) -> None:
        sql, given = bind(query, self.database.syntax, values, "qmark")
        self.raw.execute(sql, list(given))

    def _arrow(self, query: str, values: dict[str, str]) -> Any:
        self._run(query, values)
        return self.raw.to_arrow_reader(4096)

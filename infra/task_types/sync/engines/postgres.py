import re
import select
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, ClassVar

from domain.sql.binding import bind
from domain.task_types.columns import ColumnType
from infra.task_types.sync import limits
from infra.task_types.sync.csv_files import csv_lines
from infra.task_types.sync.engines.postgres_writers import Writers, await_end, writers
from infra.task_types.sync.engines.store import (
    NUMBERS,
    TIMES,
    Columns,
    Query,
    Reference,
    Spellings,
    Store,
)
from infra.task_types.sync.limits import Limit
from infra.task_types.sync.rows import Rows, from_texts

_WITH_PARTITIONS = (
    "(SELECT to_regclass(:name) UNION SELECT relid FROM pg_partition_tree(to_regclass(:name)))"
)
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY AS k (attnum, place)
    JOIN pg_attribute USING (attnum) WHERE attrelid = {} ORDER BY place
)"""
_REFERENCES = f"""
    SELECT conrelid::regclass::text, conrelid::regclass::text,
        {_NAMES.format("conkey", "conrelid")}, {_NAMES.format("confkey", "confrelid")},
        confdeltype IN ('c', 'n', 'd'), confupdtype IN ('c', 'n', 'd'),
        conrelid IN {_WITH_PARTITIONS}
    FROM pg_constraint WHERE contype = 'f' AND confrelid IN {_WITH_PARTITIONS} ORDER BY oid
"""
_DELETE_TRIGGERS = f"""
    SELECT tgname, prosrc FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
    WHERE tgrelid IN {_WITH_PARTITIONS} AND tgtype & 8 > 0 AND tgenabled <> 'D' AND NOT tgisinternal
"""


class Postgres(Store):
    """COPY both ways. Its text for any type is what it reads back, so all types survive."""

    spellings: ClassVar[Spellings] = {
        "integer": "bigint",
        "float": "double precision",
        "binary": "bytea",
    }
    widest_decimal = (1000, 1000)
    oddities = r"(?i)^(-?infinity|nan)$|^\d{5,}-| BC$"

    def prepare(self, writes: bool) -> None:
        if not writes:  # several tables are read as of one moment
            self.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        self.execute("SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres")
        self.execute("SET LOCAL client_encoding = UTF8")
        self.execute("SET LOCAL bytea_output = hex; SET LOCAL extra_float_digits = 3")

    def has(self, table: str) -> bool:
        found = self.execute("SELECT to_regclass(:name)", {"name": self.table(table)})
        return found.scalar() is not None

    def natives(self, table: str) -> dict[str, str]:
        return dict(self._described(f"SELECT * FROM {self.table(table)}", {}))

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

    def settled(
        self, queries: list[Query], cursor: str, lookback: Callable[[], timedelta]
    ) -> list[Query]:
        found = [
            next(
                ((n, t) for n, t in self._description(*query) if n.casefold() == cursor.casefold()),
                None,
            )
            for query in queries
        ]
        age = lookback() if any(each and each[1].kind in TIMES for each in found) else None

        def open_now() -> Writers:
            """The snapshot is taken afterwards, so it has the rows of all that had ended."""
            open = writers(self.database, age)
            self.database.connection.rollback()
            self.prepare(writes=False)
            self.execute("SELECT")
            return open

        if not (open := open_now()):
            return queries
        capped = [
            self._capped(query, each[0]) if each and each[1].kind in (*NUMBERS, *TIMES) else query
            for query, each in zip(queries, found, strict=True)
        ]
        await_end(self.database, open)
        self.prepare(writes=False)
        for query in queries:  # for its locks, by which its writers are found
            self._description(*query)
        return capped if open_now() else queries

    def _capped(self, query: Query, cursor: str) -> Query:
        """At its greatest cursor now. A transaction that begins later will have greater ones."""
        rows, column = f"({query.sql}\n) AS q", self.name(cursor)
        most = self.execute(f"SELECT max({column})::text FROM {rows}", query.values).scalar()
        cap = "NULL" if most is None else self.literal(most)
        return query._replace(
            sql=f"SELECT * FROM {rows} WHERE {column} <= {cap} OR {column} IS NULL"
        )

    def primary_key(self, table: str) -> list[str]:
        return self._reflected_key(table)

    def identities(self, table: str) -> list[str]:
        query = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(:name) "
        query += "AND attidentity = 'a'"
        return [name for (name,) in self._about(table, query)]

    def references(self, table: str) -> list[Reference]:
        return [Reference(*row) for row in self._about(table, _REFERENCES)]

    def delete_triggers(self, table: str) -> dict[str, str]:
        return dict(self._about(table, _DELETE_TRIGGERS))

    def keep_referrers_out(self, table: str) -> None:
        self.execute(f"LOCK {self.table(table)} IN EXCLUSIVE MODE")

    def literal(self, text: str) -> str:
        return "E" + super().literal(text.replace("\\", "\\\\"))

    def analyze(self, table: str) -> None:
        self.execute(f"ANALYZE {table}")

    def insert(self, table: str, columns: Iterable[str]) -> str:
        return f"{super().insert(table, columns)} OVERRIDING SYSTEM VALUE"  # as COPY does

    def delete(self, table: str) -> str:
        """Its partitions are part of it, and the tables that inherit from it are not."""
        [(kind,)] = self._about(
            table, "SELECT relkind FROM pg_class WHERE oid = to_regclass(:name)"
        )
        return f"DELETE FROM {'ONLY ' * (kind == 'r')}{self.table(table)}"

    def _about(self, table: str, query: str) -> list[Any]:
        return [tuple(row) for row in self.execute(query, {"name": self.table(table)})]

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
        return [(name, self._type_of(native)) for name, native in self._described(query, values)]

    def _described(self, query: str, values: dict[str, str]) -> list[tuple[str, str]]:
        result = self.execute(f"SELECT * FROM ({query}\n) AS q LIMIT 0", values)
        found: Any = result.cursor.description
        return [(each.name, each.type_display) for each in found]

    def _type_of(self, native: str) -> ColumnType:
        if found := re.fullmatch(r"bit\((\d+)\)|(var)?bit(\(\d+\))?", native):
            return ColumnType("text", bits=int(found[1] or 0))
        return super()._type_of(native)

    def _limit(self, native: str, type: ColumnType) -> Limit | None:
        match native.partition("(")[0], limits.sizes_in(native):
            case _ if native.endswith("]"):
                return None
            case "float4", _:
                return limits.SINGLE
            case "time" | "timetz" | "timestamp" | "timestamptz", sizes:
                return limits.second_digits(sizes[0] if sizes else 6)
            case "numeric", [_, scale] if not type.precision:
                return limits.places(scale)
            case "money", _:
                scale = self.execute("SELECT scale(0::money::numeric)").scalar_one()
                return limits.places(scale)._replace(cause="would be rounded as money.")
            case "varchar", [most]:
                return limits.length(most)
        return None

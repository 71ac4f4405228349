import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from typing import Any, ClassVar

from domain.task_types.columns import TEXT, ColumnType
from infra.databases.drivers import LOCK_SECONDS
from infra.task_types.sync import limits, nested
from infra.task_types.sync.csv_files import csv_lines
from infra.task_types.sync.engines.postgres_copy import CopyOut, Pipe, send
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
from infra.task_types.sync.rows import Rows

_WITH_PARTITIONS = (
    "(SELECT to_regclass(:name) UNION SELECT relid FROM pg_partition_tree(to_regclass(:name)))"
)
_BEHIND = """(
    WITH RECURSIVE behind (id) AS (
        SELECT to_regclass(:name)::oid
        UNION SELECT refobjid FROM behind JOIN pg_rewrite ON ev_class = id AND ev_type = '1'
        JOIN pg_class ON pg_class.oid = id AND relkind = 'v'
        JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
        WHERE refclassid = 'pg_class'::regclass
    ) SELECT id FROM behind UNION SELECT relid FROM behind, pg_partition_tree(id)
)"""
_NAMES = """ARRAY(
    SELECT attname::text FROM unnest({}) WITH ORDINALITY AS k (attnum, place)
    JOIN pg_attribute USING (attnum) WHERE attrelid = {} ORDER BY place
)"""
_REFERENCES = f"""
    SELECT conrelid::regclass::text, conrelid::regclass::text,
        {_NAMES.format("conkey", "conrelid")}, {_NAMES.format("confkey", "confrelid")},
        confdeltype IN ('c', 'n', 'd'), confupdtype IN ('c', 'n', 'd'),
        conrelid IN {_WITH_PARTITIONS}
    FROM pg_constraint WHERE contype = 'f' AND confrelid IN {_BEHIND} ORDER BY oid
"""
_DELETE_TRIGGERS = f"""
    SELECT tgname, prosrc FROM pg_trigger JOIN pg_proc ON pg_proc.oid = tgfoid
    WHERE tgrelid IN {_BEHIND} AND tgtype & 8 > 0 AND tgenabled <> 'D' AND NOT tgisinternal
    UNION ALL SELECT rulename, pg_get_ruledef(oid) FROM pg_rewrite
    WHERE ev_class IN {_BEHIND} AND ev_type = '4' AND ev_enabled <> 'D' AND NOT is_instead
"""
_TOO_LONG = "is longer than its column keeps. Make that text."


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

    def stated(self, table: str | None, query: str, values: dict[str, str]) -> dict[str, str]:
        return dict(self._described(query, values))

    def notes(self, table: str) -> dict[str, str]:
        query = "SELECT attname, coalesce(col_description(attrelid, attnum), '') FROM pg_attribute "
        return dict(self._about(table, f"{query} WHERE attrelid = to_regclass(:name)"))

    def add_column(self, table: str, name: str, type: ColumnType, note: str) -> None:
        """It waits for all who read the table, and the sync's own query may be one."""
        before = self.execute("SHOW lock_timeout").scalar_one()
        self.execute(f"SET LOCAL lock_timeout = '{LOCK_SECONDS}s'")
        super().add_column(table, name, type, note)
        self.execute(f"SET LOCAL lock_timeout = {self.literal(before)}")

    def cursor_types(self, table: str | None, query: str, values: dict[str, str]) -> Columns:
        return dict(self._description(query, values))

    def read(self, query: str, values: dict[str, str]) -> Rows:
        found = self._description(query, values)
        batches = CopyOut(self, Query(query, values), len(found))
        return Rows([n for n, _ in found], [type for _, type in found], batches, is_regular=True)

    def direct(self, found: Rows, sources: Sequence[str], rows: Rows) -> Rows:
        if not isinstance(found.batches, CopyOut):
            return rows
        columns, types = [], dict(zip(found.names, found.types, strict=True))
        for name, type in zip(sources, rows.types, strict=True):
            if type not in (TEXT, types[name], ColumnType(types[name].kind)):
                return rows
            columns.append((name, found.natives[name], type))
        return rows._replace(batches=Pipe(rows.batches, found.batches, columns))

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

    def clear(self, temporary: str) -> None:
        self.execute(f"TRUNCATE {temporary}")  # nothing vacuums it

    def analyze(self, table: str, columns: Sequence[str] = ()) -> None:
        self.execute(
            f"ANALYZE {table}" + f" ({', '.join(map(self.name, columns))})" * bool(columns)
        )

    def insert(self, table: str, columns: Iterable[str]) -> str:
        return f"{super().insert(table, columns)} OVERRIDING SYSTEM VALUE"  # as COPY does

    def delete(self, table: str, condition: str) -> None:
        """Its partitions are part of it, and the tables that inherit from it are not."""
        [(kind,)] = self._about(
            table, "SELECT relkind FROM pg_class WHERE oid = to_regclass(:name)"
        )
        self.execute(f"DELETE FROM {'ONLY ' * (kind == 'r')}{self.table(table)} WHERE {condition}")

    def inherited_rows(self, table: str, condition: str) -> int:
        query = "SELECT 1 FROM pg_class WHERE oid = to_regclass(:name) AND relkind = 'r' "
        if not self._about(table, f"{query} AND relhassubclass"):
            return 0
        name = self.table(table)
        inherited = f"tableoid <> CAST({self.literal(name)} AS regclass)"
        count = f"SELECT count(*) FROM {name} WHERE {condition} AND {inherited}"
        return int(self.execute(count).scalar_one())

    def _about(self, table: str, query: str) -> list[Any]:
        return [tuple(row) for row in self.execute(query, {"name": self.table(table)})]

    def write(self, table: str, rows: Rows) -> int:
        names, count = ", ".join(map(self.name, rows.names)), 0
        statement = f"COPY {self.table(table)} ({names}) FROM STDIN"
        if isinstance(pipe := rows.batches, Pipe):
            natives = self.natives(table)
            if blocks := pipe.blocks([natives[name] for name in rows.names]):
                with (
                    self.raw.cursor().copy(f"{statement} (FORMAT binary)") as copy,
                    closing(blocks),
                ):
                    for block in blocks:
                        send(self.raw, copy, block)
                return pipe.origin.count
        with (
            self.raw.cursor().copy(f"{statement} (FORMAT csv)") as copy,
            ThreadPoolExecutor(1) as sender,
        ):
            sent = sender.submit(lambda: None)
            for batch in rows.batches:  # made while the last one is sent
                lines, count = csv_lines(batch), count + len(batch[0])
                sent.result()
                sent = sender.submit(send, self.raw, copy, lines)
            sent.result()
        return count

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
            case _ if native.endswith("[]"):
                return self._inside(nested.in_array, native.removesuffix("[]"))
            case _ if native.isdecimal():
                return self._limit_of_own_type(native)
            case "interval", [digits] if digits < 6:
                finer = rf"(:\d\d\.\d{{{digits}}}\d*[1-9]|\.\d{{{digits}}}\d*[1-9]0* *[sS])"
                return limits.second_digits(digits)._replace(suspects=finer, can_be_waived=True)
            case "name", _:
                return Limit(_TOO_LONG, "", limits.where(lambda text: len(text.encode()) > 63))
            case '"char"', _:
                return Limit(_TOO_LONG, r"^[^\\].")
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

    def _inside(self, parts: nested.Parts, native: str) -> Limit | None:
        type = self._type_of(native)
        return nested.inside(parts, type, self._limit(native, type))

    def _limit_of_own_type(self, oid: str) -> Limit | None:
        """The driver knows a type that the database defines only by its number."""
        query = f"SELECT format_type(oid, NULL), typcategory FROM pg_type WHERE oid = {oid}"
        name, category = self.execute(query).one()
        if category == "A":
            [(_, native)] = self._described(f"SELECT (CAST(NULL AS {name}))[1]", {})
            return self._inside(nested.in_array, native)
        fields = self._described(f"SELECT (CAST(NULL AS {name})).*", {}) if category == "C" else []
        return limits.chained(
            self._inside(nested.in_record(place), native)
            for place, (_, native) in enumerate(fields)
        )

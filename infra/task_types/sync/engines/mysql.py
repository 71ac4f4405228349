import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import accumulate, groupby
from operator import itemgetter
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from domain.task_types.columns import TEXT, ColumnType
from infra.databases.drivers import LOCK_SECONDS
from infra.task_types.sync.engines import mysql_types
from infra.task_types.sync.engines.mysql_types import (
    ANY_SCALE,
    BIT,
    FLOAT,
    IN_RESULTS,
    TIMESTAMP,
)
from infra.task_types.sync.engines.store import NUMBERS, TIMES, Columns, Reference, Spellings, Store
from infra.task_types.sync.limits import Limit
from infra.task_types.sync.rows import Array, Rows
from infra.worker.running import Failed

_EXACT_COLLATIONS = ("utf8mb4_nopad_bin", "utf8mb4_0900_bin", "utf8mb4_bin")  # MariaDB, 8, older
_LIMITED = re.compile(r"\b(limit\s|offset\s+\d|fetch\s|for\s+(update|share)|lock\s+in\s)[^()]*$")
# A zero date gets this far only from another MySQL.
_UNWANTED_MODES = {"", "NO_ZERO_DATE", "NO_ZERO_IN_DATE", "TRADITIONAL", "EMPTY_STRING_IS_NULL"}
_NO_LIMIT = f"LIMIT {2**64 - 1}"
_STATEMENT_BYTES = 2**19
_EPOCH = datetime.fromtimestamp(0, UTC)
_LONG = re.compile(r"\w*(text|blob)|\w*(char|binary)\(\d{3}")
_IN_A_VIEW = re.compile(r"(?:from|join) \(*`([^`]+)`\.`([^`]+)`")  # as the server rewrites it
_SCHEMA = "COALESCE(NULLIF(:schema, ''), DATABASE())"
_REFERENCES = f"""
    SELECT k.table_schema, k.table_name, k.constraint_name, delete_rule, update_rule,
        k.table_schema = referenced_table_schema AND k.table_name = k.referenced_table_name,
        column_name, referenced_column_name
    FROM information_schema.referential_constraints r JOIN information_schema.key_column_usage k
    USING (constraint_schema, constraint_name, table_name)
    WHERE referenced_table_schema = {_SCHEMA} AND k.referenced_table_name = :name
    ORDER BY 1, 2, 3, ordinal_position
"""
_MAY_WRITE_ALL = f"""
    SELECT 1 FROM (
        SELECT grantee, privilege_type FROM information_schema.user_privileges UNION ALL
        SELECT grantee, privilege_type FROM information_schema.schema_privileges
        WHERE {_SCHEMA} LIKE table_schema
    ) AS p WHERE privilege_type = 'DELETE' AND REPLACE(grantee, '''', '') = CURRENT_USER()
"""


class MySql(Store):
    """Its TIMESTAMP is an instant, which it shows in the session's time zone.

    That zone stays the server's, since queries, views, defaults and triggers all depend on it.
    """

    spellings: ClassVar[Spellings] = {
        "text": "longtext",
        "integer": "bigint",
        "float": "double",
        "decimal": "longtext",
        "time": "time(6)",
        "timestamp": "datetime(6)",
        "timestamptz": "timestamp(6) NULL",
        "binary": "longblob",
    }
    widest_decimal = (65, 30)
    oddities = mysql_types.ZEROS
    ddl_commits = True
    locking_read = " LOCK IN SHARE MODE"

    def prepare(self, writes: bool) -> None:
        if writes:
            modes = set(self.execute("SELECT @@sql_mode").scalar_one().split(",")) - _UNWANTED_MODES
            strict = ",".join([*modes, "STRICT_ALL_TABLES", "NO_AUTO_VALUE_ON_ZERO"])
            self.execute("SET sql_mode = :strict", {"strict": strict})

    def read(self, query: str, values: dict[str, str]) -> Rows:
        self.raw.decoders.update(mysql_types.decoders())
        bare = self.database.syntax.bare(query).lower()
        if not re.match(r"\s*(\(|(select|with|table)\b)", bare):  # such as SHOW
            return super().read(query, values)
        is_limited = _LIMITED.search(bare)
        unlimited = f"SELECT * FROM ({query}\n) AS q" if is_limited else query
        cursor: Any = self.execute(f"{unlimited}\nLIMIT 0", values).cursor
        codes = [code for _, code, *_ in cursor.description]
        casts = [
            None if code == FLOAT and scale != ANY_SCALE else _CASTS.get(code)
            for _, code, *_, scale, _ in cursor.description
        ]
        if any(casts):
            names = [self.name(name) for name, *_ in cursor.description]
            listed = ", ".join(
                f"{cast.sql.format(n)} AS {n}" if cast else n
                for n, cast in zip(names, casts, strict=True)
            )
            # Without a limit, the order of a subquery is ignored.
            needs_limit = re.search(r"\border\s+by\b", bare) and not is_limited
            query = f"SELECT {listed} FROM ({query}\n{_NO_LIMIT if needs_limit else ''}) AS q"
        rows = super().read(query, values)
        types = [  # a column of nulls or of zero dates does not tell its type
            IN_RESULTS.get(code, TEXT) if type == TEXT or code == TIMESTAMP else type
            for code, type in zip(codes, rows.types, strict=True)
        ]
        batches = (
            [cast.undo(x) if cast else x for x, cast in zip(batch, casts, strict=True)]
            for batch in rows.batches
        )
        return Rows(rows.names, types, batches)

    def write(self, table: str, rows: Rows) -> int:
        """Instants are staged in UTC, which the table's defaults and triggers must not see."""
        if all(type.kind != "timestamptz" for type in rows.types):
            return self._insert_all(table, rows)
        listed, zoned = ", ".join(map(self.name, rows.names)), "flowledger_zoned"
        self.create_temporary(zoned, f"SELECT {listed} FROM {self.table(table)} LIMIT 0", table, ())
        self.execute("SET @flowledger_zone = @@time_zone, time_zone = '+00:00'")
        restore, drop = "SET time_zone = @flowledger_zone", f"DROP TEMPORARY TABLE {zoned}"
        try:
            count = self._insert_all(zoned, rows)
            self.execute(restore)
            self.execute(f"{self.insert(table, rows.names)} SELECT {listed} FROM {zoned}")
        except DBAPIError:  # the rows may be tried again, and no rollback undoes these
            with suppress(SQLAlchemyError):
                self.execute(restore)
                self.execute(drop)
            raise
        self.execute(drop)
        return count

    def _insert_all(self, table: str, rows: Rows) -> int:
        """The driver would spell each value in Python. Here a whole column is spelled at once."""
        insert, types, count = self.insert(table, rows.names), self._sent_as(table, rows), 0
        escapes = not self.database.driver.reads_backslashes_otherwise(self.database.connection)
        literals = partial(mysql_types.literals, escapes=escapes)
        for batch in rows.batches:
            lines = pc.binary_join_element_wise(
                *map(literals, batch, types), ",", null_handling="replace", null_replacement="NULL"
            )
            ends = accumulate(size + 3 for size in pc.binary_length(lines).to_pylist())
            numbered = zip(
                (end // _STATEMENT_BYTES for end in ends), lines.to_pylist(), strict=True
            )
            for _, some in groupby(numbered, itemgetter(0)):
                self.database.connection.exec_driver_sql(
                    f"{insert} VALUES ({'),('.join(map(itemgetter(1), some))})",
                    execution_options={"no_parameters": True},
                )
            count += len(lines)
        return count

    def create_temporary(self, name: str, query: str, table: str, key: Sequence[str]) -> None:
        """With no index MariaDB compares every pair of rows, and adding one later would commit."""
        natives = self.natives(table)
        parts = [self.name(each) + "(100)" * bool(_LONG.match(natives[each])) for each in key[:6]]
        index = f"(INDEX ({', '.join(parts)}))" if parts else ""
        self.execute(f"CREATE TEMPORARY TABLE {name} {index} AS {query}")

    def unmatched(self, staged: str, table: str, matching: str, key: str) -> str:
        self.execute(f"DELETE {staged} FROM {staged} JOIN {table} ON {matching}")
        return staged

    def natives(self, table: str) -> dict[str, str]:
        found = self.execute(f"SHOW COLUMNS FROM {self.table(table)}")
        return {name: x.decode() if isinstance(x, bytes) else x for name, x, *_ in found}

    def notes(self, table: str) -> dict[str, str]:
        found = self.execute(f"SHOW FULL COLUMNS FROM {self.table(table)}")
        return {each.Field: each.Comment for each in found}

    def add_column(self, table: str, name: str, type: ColumnType, note: str) -> None:
        """It waits for all who read the table, and the sync's own query may be one."""
        self.execute(f"SET lock_wait_timeout = {LOCK_SECONDS}")
        super().add_column(table, name, type, note)

    def _definition(self, name: str, type: ColumnType, note: str) -> str:
        return f"{super()._definition(name, type, note)} COMMENT {super().literal(note)}"

    def _comment(self, table: str, notes: Mapping[str, str]) -> None:
        pass

    def declared(self, table: str) -> Columns:
        return {name: type for name, type in self.columns(table).items() if type != TEXT}

    def spelling(self, type: ColumnType) -> str:
        spelled = super().spelling(type)
        return f"{spelled} COLLATE {self._exact_collation}" if spelled == "longtext" else spelled

    @cached_property
    def _exact_collation(self) -> str:
        """The default takes texts for the same that differ in case, accents or trailing spaces."""
        found = self.execute("SHOW COLLATION WHERE Charset = 'utf8mb4'").scalars().all()
        return next(filter(found.__contains__, _EXACT_COLLATIONS))

    def cursor_types(self, table: str | None, query: str, values: dict[str, str]) -> Columns:
        found = self.columns(table).items() if table else ()
        return {name: type for name, type in found if type.kind != "timestamptz"}

    def claim(self, table: str, alone: bool) -> None:
        for (engine,) in self._about(
            table,
            "SELECT engine FROM information_schema.tables "
            "JOIN information_schema.engines e USING (engine) WHERE e.transactions <> 'YES' "
            f"AND table_name = :name AND table_schema = {_SCHEMA}",
        ):
            raise Failed(f"{table} is a {engine} table, which cannot take back a failed sync.")
        lock = f"SELECT GET_LOCK(SHA1(CONCAT('flowledger', {_SCHEMA}, '.', :name)), {LOCK_SECONDS})"
        if alone and not self._about(table, lock)[0][0]:
            raise Failed(f"Another sync has been writing {table} for {LOCK_SECONDS} s.")

    def primary_key(self, table: str) -> list[str]:
        return self._reflected_key(table)

    def references(self, table: str) -> list[Reference]:
        found = []
        for about, parts in groupby(self._about(table, _REFERENCES), lambda row: row[:6]):
            schema, name, _, *rules, is_own = about
            columns, referred = map(list, zip(*(part[6:] for part in parts), strict=True))
            deletes, updates = (rule not in ("RESTRICT", "NO ACTION") for rule in rules)
            quoted = f"{self.name(schema)}.{self.name(name)}"
            found.append(Reference(name, quoted, columns, referred, deletes, updates, bool(is_own)))
        behind = (each for base in self._behind(table) for each in self.references(base))
        return found + [each._replace(is_own=False) for each in behind]

    def delete(self, table: str, condition: str) -> None:
        """An account is not told of foreign keys in tables that it may not write."""
        if self._about(table, _MAY_WRITE_ALL):
            super().delete(table, condition)
            return
        self.execute("SAVEPOINT flowledger_trial")
        super().delete(table, condition)  # those that forbid it say so
        self.execute("ROLLBACK TO flowledger_trial")
        self.execute("SET @flowledger_checks = @@foreign_key_checks, foreign_key_checks = 0")
        super().delete(table, condition)  # and the others do not cascade
        self.execute("SET foreign_key_checks = @flowledger_checks")

    def delete_triggers(self, table: str) -> dict[str, str]:
        query = (
            "SELECT trigger_name, action_statement FROM information_schema.triggers WHERE "
            f"event_manipulation = 'DELETE' AND event_object_schema = {_SCHEMA} "
            "AND event_object_table = :name"
        )
        found = {name: code or "" for name, code in self._about(table, query)}
        for base in self._behind(table):
            found |= self.delete_triggers(base)
        return found

    def _behind(self, table: str) -> list[str]:
        """The tables and views that it reads, if it is a view."""
        query = "SELECT view_definition FROM information_schema.views "
        for (sql,) in self._about(
            table, f"{query} WHERE table_schema = {_SCHEMA} AND table_name = :name"
        ):
            if not sql:
                raise Failed(
                    f"{table} is a view, and this account may not see which tables would change "
                    "with it. Grant it SHOW VIEW, or write to the table."
                )
            return sorted({".".join(names) for names in _IN_A_VIEW.findall(sql)})
        return []

    def _generated(self, table: str) -> list[str]:
        found = self.execute(
            f"SHOW COLUMNS FROM {self.table(table)} WHERE INSTR(Extra, 'auto_increment') "
            "OR (`Null` = 'NO' AND INSTR(Type, 'timestamp') = 1)"
        )
        return list(found.scalars())

    def ordered(self, sql: str, stored: ColumnType, type: ColumnType) -> str:
        if stored != TEXT or type.kind not in (*NUMBERS, *TIMES):
            return sql
        if type.kind in NUMBERS:
            return f"CAST({sql} AS decimal(65, 20))"
        # It reads no offset by itself.
        offset = f"REPLACE(REGEXP_SUBSTR(SUBSTRING({sql}, 11), '[-+][0-9:]+$'), ':', '')"
        zone = f"INSERT(RPAD(COALESCE(NULLIF({offset}, ''), '+'), 5, '0'), 4, 0, ':')"
        local = (
            f"CONCAT(LEFT({sql}, 10), REGEXP_REPLACE(SUBSTRING({sql}, 11), '(Z|[-+][0-9:]+)$', ''))"
        )
        return f"CONVERT_TZ(CAST({local} AS datetime(6)), {zone}, '+00:00')"

    def equals(self, column: str, stored: ColumnType, value: str, type: ColumnType) -> str:
        if stored.kind == "timestamptz":
            since = datetime.fromisoformat(value) - _EPOCH
            return f"UNIX_TIMESTAMP({column}) * 1000000 = {since // since.resolution}"
        equal = super().equals(column, stored, value, type)
        if type != TEXT:
            return equal
        return f"{equal} AND {_bytes(column)} = {_bytes(self.literal(value))}"  # in any collation

    def literal(self, text: str) -> str:
        return f"_utf8mb4 X'{text.encode().hex()}'"

    def fingerprint(self, columns: Columns) -> str:
        """A hash, since it groups long texts by their beginning alone."""
        exact = {"float": "{} + 0e0", "timestamptz": "UNIX_TIMESTAMP({})"}
        values = (exact.get(type.kind, "{}").format(sql) for sql, type in columns.items())
        hashes = ", ".join(f"COALESCE(SHA2({value}, 256), '-')" for value in values)
        return f"CAST(UNHEX(SHA2(CONCAT({hashes}), 256)) AS binary(32))"

    def _about(self, table: str, query: str) -> list[Any]:
        schema, _, name = table.rpartition(".")
        return list(self.execute(query, {"name": name, "schema": schema}))

    def update(self, table: str, other: str, matching: str, columns: Iterable[str]) -> str:
        changes = ", ".join(f"{table}.{name} = {other}.{name}" for name in columns)
        return f"UPDATE {table} JOIN {other} ON {matching} SET {changes}"

    def _type_of(self, native: str) -> ColumnType:
        return mysql_types.type_of(native)

    def _limit(self, native: str, type: ColumnType) -> Limit | None:
        return mysql_types.limit_of(native)


def _bytes(text: str) -> str:
    return f"CAST(CONVERT({text} USING utf8mb4) AS binary)"


def _as_instants(texts: Array) -> Array:
    """From seconds since 1970, and spelled as `isoformat` does."""
    since = pc.multiply(texts.cast(pa.decimal128(20, 6)), pa.scalar(10**6, pa.decimal128(7)))
    micros = since.cast(pa.int64())
    clock = pc.replace_substring(micros.cast(pa.timestamp("us")).cast(pa.string()), ".000000", "")
    instants = pc.binary_join_element_wise(pc.replace_substring(clock, " ", "T"), "+00:00", "")
    return pc.if_else(pc.equal(micros, 0), "0000-00-00 00:00:00", instants)


def _as_single(texts: Array) -> Array:
    return texts.cast(pa.float32()).cast(pa.string())


class _Cast(NamedTuple):
    sql: str
    undo: Callable[[Array], Array] = lambda texts: texts


# It would send six digits of a FLOAT, a BIT as bytes or as digits, and a TIMESTAMP as a local
# time, which is ambiguous when the clocks go back.
_CASTS = {
    FLOAT: _Cast("{} + 0e0", _as_single),
    BIT: _Cast("{} + 0"),
    TIMESTAMP: _Cast("COALESCE(UNIX_TIMESTAMP({0}), IF({0} <=> NULL, NULL, 0))", _as_instants),
}

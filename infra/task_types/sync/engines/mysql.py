from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import groupby
from typing import Any, ClassVar

from domain.task_types.columns import TEXT, ColumnType
from infra.databases.drivers import LOCK_SECONDS
from infra.task_types.sync.engines.store import NUMBERS, TIMES, Columns, Reference, Spellings, Store
from infra.task_types.sync.rows import Rows
from infra.worker.running import Failed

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


class MySql(Store):
    """Its TIMESTAMP is an instant, which this session reads and writes in UTC."""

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
    ddl_commits = True
    locking_read = " LOCK IN SHARE MODE"

    def prepare(self, writes: bool) -> None:
        strict = (
            "CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES', 'NO_AUTO_VALUE_ON_ZERO')"
        )
        self.execute(f"SET time_zone = '+00:00', sql_mode = {strict}")

    def read(self, query: str, values: dict[str, str]) -> Rows:
        from pymysql.constants import FIELD_TYPE  # type: ignore[import-untyped,unused-ignore]

        self.raw.decoders[FIELD_TYPE.TIMESTAMP] = _instant
        self.raw.decoders[FIELD_TYPE.TIME] = str
        return super().read(query, values)

    def declared(self, table: str) -> Columns:
        # A BOOLEAN is a small integer, and may hold any.
        return {name: type for name, type in self.columns(table).items() if type.kind != "boolean"}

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
        return found

    def delete_triggers(self, table: str) -> dict[str, str]:
        query = (
            "SELECT trigger_name, action_statement FROM information_schema.triggers WHERE "
            f"event_manipulation = 'DELETE' AND event_object_schema = {_SCHEMA} "
            "AND event_object_table = :name"
        )
        return {name: code or "" for name, code in self._about(table, query)}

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
            since = datetime.fromisoformat(value) - datetime.fromtimestamp(0, UTC)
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

    def _type_of(self, type: Any) -> ColumnType:
        if type.__class__.__name__ == "TIMESTAMP":
            return ColumnType("timestamptz")
        if type.__class__.__name__ == "TINYINT" and type.display_width == 1:
            return ColumnType("boolean")
        return super()._type_of(type)


def _bytes(text: str) -> str:
    return f"CAST(CONVERT({text} USING utf8mb4) AS binary)"


def _instant(text: str) -> object:
    return text if text.startswith("0000") else datetime.fromisoformat(f"{text}+00:00")

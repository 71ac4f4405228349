from collections.abc import Iterable
from datetime import datetime
from typing import Any, ClassVar

from domain.task_types.columns import ColumnType
from infra.task_types.sync.engines.store import Columns, Spellings, Store
from infra.task_types.sync.rows import Rows
from infra.worker.running import Failed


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

    def prepare(self, writes: bool) -> None:
        strict = "CONCAT_WS(',', NULLIF(@@sql_mode, ''), 'STRICT_ALL_TABLES')"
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
        schema, _, name = table.rpartition(".")
        engine = self.execute(
            "SELECT engine FROM information_schema.tables "
            "JOIN information_schema.engines e USING (engine) WHERE e.transactions <> 'YES' "
            "AND table_name = :name AND table_schema = COALESCE(NULLIF(:schema, ''), DATABASE())",
            {"name": name, "schema": schema},
        ).scalar()
        if engine:
            raise Failed(f"{table} is a {engine} table, which cannot take back a failed sync.")

    def update(self, table: str, other: str, matching: str, columns: Iterable[str]) -> str:
        changes = ", ".join(f"{table}.{name} = {other}.{name}" for name in columns)
        return f"UPDATE {table} JOIN {other} ON {matching} SET {changes}"

    def _type_of(self, type: Any) -> ColumnType:
        if type.__class__.__name__ == "TIMESTAMP":
            return ColumnType("timestamptz")
        if type.__class__.__name__ == "TINYINT" and type.display_width == 1:
            return ColumnType("boolean")
        return super()._type_of(type)


def _instant(text: str) -> object:
    return text if text.startswith("0000") else datetime.fromisoformat(f"{text}+00:00")

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, ClassVar

import pyarrow.compute as pc

from domain.task_types.columns import TEXT, ColumnType
from infra.task_types.sync.engines.store import NUMBERS, TIMES, Columns, Spellings, Store
from infra.task_types.sync.rows import Array, Batch, Rows, typed
from infra.worker.running import Failed


class Sqlite(Store):
    """It has no decimals or times, so they stay the text that they are."""

    spellings: ClassVar[Spellings] = {
        **dict.fromkeys(["decimal", "time", "timestamp", "timestamptz", "json"], "text"),
        "binary": "blob",
    }

    def prepare(self, writes: bool) -> None:
        super().prepare(writes)
        self.raw.create_function("flowledger_time", 1, _sortable_time, deterministic=True)

    def spelling(self, type: ColumnType) -> str:
        return super().spelling(ColumnType(type.kind))

    def columns(self, table: str) -> Columns:
        found = super().columns(table).items()
        return {name: TEXT if type.kind == "timestamp" else type for name, type in found}

    def declared(self, table: str) -> Columns:
        # Its decimals are floats of any scale, whatever their column says.
        found = self.columns(table).items()
        return {name: ColumnType(type.kind) for name, type in found if type != TEXT}

    def write(self, table: str, rows: Rows) -> None:
        declared = self.columns(table)
        floats = [n for n, name in enumerate(rows.names) if declared[name].kind == "decimal"]

        def checked(batch: Batch) -> Batch:
            for name, type, texts in zip(rows.names, rows.types, batch, strict=True):
                if type.kind == "float" and pc.any(pc.is_nan(typed(texts, type))).as_py():
                    raise Failed(
                        f"SQLite has no NaN, and would make it null in {name}. Make that column "
                        "text, or null in the origin."
                    )
            for place in floats:
                for text in batch[place].drop_null().to_pylist():
                    if len(text.replace(".", "").strip("-0")) > 15:
                        raise Failed(
                            f"SQLite would round a value in {rows.names[place]}, since it keeps "
                            "15 digits of a decimal. Make that column text.",
                            f"The value is {text}.",
                        )
            return batch

        super().write(table, rows._replace(batches=map(checked, rows.batches)))

    def primary_key(self, table: str) -> list[str]:
        return self._reflected_key(table)

    def delete_triggers(self, table: str) -> dict[str, str]:
        found = self.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'trigger' "
            "AND tbl_name = :name COLLATE NOCASE",
            {"name": table.rpartition(".")[2]},
        )
        return {name: sql for name, sql in found if re.search(r"\bdelete\s+on\b", sql, re.I)}

    def ordered(self, sql: str, stored: ColumnType, type: ColumnType) -> str:
        if type.kind in TIMES:
            return f"flowledger_time({sql})"
        if type.kind in NUMBERS:
            return f"CAST({sql} AS numeric)" if stored == TEXT else sql
        return f"{sql} COLLATE BINARY"

    def fingerprint(self, columns: Columns) -> str:
        values = (f"flowledger_time({c})" if columns[c].kind in TIMES else c for c in columns)
        return f"json_array({', '.join(f'quote({value})' for value in values)})"

    def insert(self, table: str, columns: Iterable[str]) -> str:
        # A constraint's ON CONFLICT IGNORE or REPLACE would drop a row without a word.
        return super().insert(table, columns).replace("INSERT", "INSERT OR ABORT", 1)

    def update(self, table: str, other: str, matching: str, columns: Iterable[str]) -> str:
        return (
            super().update(table, other, matching, columns).replace("UPDATE", "UPDATE OR ABORT", 1)
        )

    def _values(self, texts: Array, type: ColumnType) -> list[Any]:
        is_native = type.kind in ("integer", "float", "boolean", "binary")
        return super()._values(texts, type if is_native else TEXT)


def _sortable_time(text: Any) -> Any:
    """One spelling for each moment. SQLite's own functions drop microseconds."""
    try:
        moment = datetime.fromisoformat(text)
        utc = moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
    except (TypeError, ValueError, OverflowError):
        return text
    return utc.isoformat(" ", "microseconds")

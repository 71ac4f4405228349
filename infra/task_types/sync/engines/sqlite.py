from typing import Any, ClassVar

import pyarrow.compute as pc

from domain.task_types.columns import TEXT, ColumnType
from infra.task_types.sync.engines.store import Columns, Spellings, Store
from infra.task_types.sync.rows import Array, Batch, Rows, typed
from infra.worker.running import Failed


class Sqlite(Store):
    """It has no decimals or times, so they stay the text that they are."""

    spellings: ClassVar[Spellings] = {
        **dict.fromkeys(["decimal", "time", "timestamp", "timestamptz", "json"], "text"),
        "binary": "blob",
    }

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

    def _values(self, texts: Array, type: ColumnType) -> list[Any]:
        is_native = type.kind in ("integer", "float", "boolean", "binary")
        return super()._values(texts, type if is_native else TEXT)

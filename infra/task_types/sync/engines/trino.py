import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from domain.task_types.columns import TEXT, ColumnType
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.rows import Rows, spooled
from infra.worker.running import Failed

_FINE = re.compile(r"time(stamp)?\(([7-9]|1\d)\)")


class Trino(Store):
    """It states the type of each column, so none is guessed from values."""

    def natives(self, table: str) -> dict[str, str]:
        return {name: type for name, type, *_ in self.execute(f"DESCRIBE {self.table(table)}")}

    def read(self, query: str, values: dict[str, str]) -> Rows:
        result = self.execute(query, values)
        cursor: Any = result.cursor
        types = [self._type_of(native) for _, native, *_ in cursor.description]
        rows = spooled(list(result.keys()), map(_unambiguous, result.yield_per(500)))
        return rows._replace(types=types)

    def _type_of(self, native: str) -> ColumnType:
        if native.startswith(("array", "map", "row")):
            return ColumnType("json")
        if _FINE.match(native):  # no target has such a type
            return TEXT
        if native.startswith("timestamp") and native.endswith("with time zone"):
            return ColumnType("timestamptz")
        return super()._type_of(native)


def _unambiguous(row: Sequence[object]) -> Sequence[object]:
    """It sends a time with the name of its zone, and no offset."""
    for value in row:
        if isinstance(value, datetime) and value.utcoffset() != value.replace(fold=1).utcoffset():
            raise Failed(
                "Trino gave a time that comes twice in its zone, and does not say which it is. "
                "Select its column AT TIME ZONE 'UTC'.",
                f"The value is {value.replace(tzinfo=None)} in {value.tzinfo}.",
            )
    return row

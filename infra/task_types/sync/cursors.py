"""Incremental loads. How far one has come is read from its target, so the two cannot disagree."""

from collections.abc import Iterator
from typing import NamedTuple

import pyarrow.compute as pc

from domain.task_types.columns import TEXT, ColumnType
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.rows import Array, Batch, Rows, typed
from infra.worker.running import Failed

_ORDERED = ("integer", "decimal", "float", "date", "timestamp", "timestamptz")
_ANY_NUMBER = ColumnType("decimal", 76, 38)


class Mark(NamedTuple):
    """The greatest value of the cursor column in the target."""

    text: str
    type: ColumnType

    def condition(self, column: str, type: ColumnType | None) -> str | None:
        """One that lets the origin skip most old rows. `newer` has the last word."""
        if type is None or type.kind != self.type.kind or type.kind == "float":
            return None
        literal = self.text if type.kind in ("integer", "decimal") else f"'{self.text}'"
        return f"{column} >= {literal} OR {column} IS NULL"


def mark_of(store: Store, table: str | None, cursor: str, type: ColumnType) -> Mark | None:
    """A column that the engine keeps as text is searched here, since there 9 comes after 10."""
    if type.kind not in _ORDERED:
        raise Failed(
            f"The cursor {cursor} is {type}, which has no order that can be trusted. "
            "Give it a number's or a time's type, in `types`."
        )
    if table is None:  # it is yet to be made
        return None
    column = store.name(cursor)
    chosen = f"DISTINCT {column}" if store.columns(table)[cursor] == TEXT else f"max({column})"
    query = f"SELECT {chosen} FROM {store.table(table)}"
    best = None
    for (texts,) in store.read(query, {}).batches:
        try:
            values = _comparable(texts, type)
        except ValueError as error:
            raise Failed(f"The cursor {cursor} in {table} is no {type}.", str(error)) from None
        if (most := pc.max(values)).is_valid and (not best or pc.greater(most, best[0]).as_py()):
            best = most, texts[pc.index(values, most).as_py()].as_py()
    return Mark(best[1], type) if best else None


def newer(rows: Rows, cursor: str, mark: Mark | None, or_equal: bool) -> Iterator[Batch]:
    place = rows.names.index(cursor)
    compare = pc.greater_equal if or_equal else pc.greater
    for batch in rows.batches:
        if batch[place].null_count:
            raise Failed(f"A row has no {cursor}, so no later sync could tell whether it is new.")
        if mark:
            bound = _comparable(pc.cast([mark.text], "string"), mark.type)[0]
            is_new = compare(_comparable(batch[place], mark.type), bound)
            batch = [column.filter(is_new) for column in batch]
        yield batch


def _comparable(texts: Array, type: ColumnType) -> Array:
    return typed(texts, _ANY_NUMBER if type.kind == "decimal" else type)

"""How far an incremental load has come. It is read from the target, so the two cannot disagree."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from decimal import Context, Decimal, InvalidOperation
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from domain.kernel.durations import parse_duration
from domain.task_types.columns import TEXT, ColumnType
from infra.task_types.sync.engines.store import NUMBERS, TIMES, Store
from infra.task_types.sync.rows import Array, Batch, Rows, typed
from infra.worker.running import Failed

_ANY_NUMBER = ColumnType("decimal", 76, 38)
_TIME_LOOKBACK, _NUMBER_LOOKBACK = "1h", "1000"
_LEAST_INTEGER = -(2**63)


class Mark(NamedTuple):
    """A value of the cursor column."""

    text: str
    type: ColumnType

    @property
    def scalar(self) -> Array:
        return comparable(pa.array([self.text]), self.type)[0]

    def earlier_by(self, lookback: str | None) -> "Mark | None":
        """Where to start reading, since a row can be committed after one with a greater cursor."""
        if self.type.kind in TIMES:
            value, span = self.scalar.as_py(), time_lookback(lookback)
            if self.type.kind == "date":
                span = timedelta(days=-(-span // timedelta(days=1)))
            try:
                return self._replace(text=str(value - span))
            except OverflowError:
                return None
        try:
            number = Context(prec=80).subtract(
                Decimal(self.text), Decimal(lookback or _NUMBER_LOOKBACK)
            )
        except InvalidOperation:
            raise Failed("The cursor is a number, so `lookback` must be one too.") from None
        if self.type.kind == "integer":
            return self._replace(text=str(max(int(number), _LEAST_INTEGER)))
        return self._replace(text=f"{number:f}") if number.is_finite() else None

    def condition(self, column: str, type: ColumnType | None) -> str | None:
        """One that lets the origin skip most old rows. `since` has the last word."""
        if type is None or type.kind != self.type.kind or type.kind == "float":
            return None
        literal = self.text if type.kind in NUMBERS else f"'{self.text}'"
        return f"{column} >= {literal} OR {column} IS NULL"


def time_lookback(lookback: str | None) -> timedelta:
    try:
        return parse_duration(lookback or _TIME_LOOKBACK)
    except ValueError as error:
        raise Failed(f"`lookback` does not suit a cursor that is a time. {error}") from None


def require_an_order(cursor: str, type: ColumnType) -> None:
    if type.kind not in (*NUMBERS, *TIMES):
        raise Failed(
            f"The cursor {cursor} is {type}, which has no order that can be trusted. "
            "Give it a number's or a time's type, in `types`."
        )


def mark_of(store: Store, table: str, cursor: str, type: ColumnType) -> Mark | None:
    """The greatest cursor in the target, but for times yet to come: one would hide all new rows."""
    require_an_order(cursor, type)
    column, stored = f"{store.table(table)}.{store.name(cursor)}", store.columns(table)[cursor]
    place, plausible = store.ordered(column, stored, type), ""
    if type.kind in TIMES:
        future: date = datetime.now(UTC).date() + timedelta(days=2)  # in any time zone
        plausible = "WHERE {} < {}".format(place, store.ordered(f"'{future}'", stored, type))
    query = f"SELECT max({column}) FROM {store.table(table)} {plausible}"
    if stored == TEXT:  # in which 9 comes after 10
        present = f"{'AND' if plausible else 'WHERE'} {column} IS NOT NULL"
        query = f"SELECT {column} FROM {store.table(table)} {plausible} {present}"
        query += f" ORDER BY {place} DESC LIMIT 1"
    for (texts,) in list(store.read(query, {}).batches):
        try:
            comparable(texts, type)
        except ValueError as error:
            raise Failed(f"The cursor {cursor} in {table} is no {type}.", str(error)) from None
        for text in texts.drop_null().to_pylist():
            return Mark(text, type)
    return None


def since(rows: Rows, cursor: str, bound: Mark | None) -> Iterator[Batch]:
    place = rows.names.index(cursor)
    for batch in rows.batches:
        if batch[place].null_count:
            raise Failed(f"A row has no {cursor}, so no later sync could tell whether it is new.")
        if bound:
            try:
                is_recent = pc.invert(pc.less(comparable(batch[place], bound.type), bound.scalar))
            except ValueError as error:  # such as infinity, or a zero date
                raise Failed(f"A row's {cursor} has no place in an order.", str(error)) from None
            batch = [column.filter(is_recent) for column in batch]
        yield batch


def comparable(texts: Array, type: ColumnType) -> Array:
    return typed(texts, _ANY_NUMBER if type.kind == "decimal" else type)

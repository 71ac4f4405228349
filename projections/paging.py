"""Lists by keyset, so that a deep page costs what the first does.

A page ends at its limit, or with the item that takes it to `PAGE_BYTES`.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, Generic, NamedTuple, Self, TypeVar
from urllib.parse import quote, unquote

from pydantic_core import to_json

from domain.kernel.errors import Invalid, Problem
from domain.kernel.model import Model
from projections.tables import Connection, Row, Table

T = TypeVar("T")

PAGE_BYTES = 4 * 1024 * 1024


class Page(Model, Generic[T]):
    items: list[T]
    next: str | None


class Paging(NamedTuple):
    limit: int
    cursor: str | None = None

    @property
    def number(self) -> int | None:
        """The cursor of a list that is in the order of one number."""
        if self.cursor and not (self.cursor.isdecimal() and len(self.cursor) < 19):
            raise foreign_cursor()
        return int(self.cursor) if self.cursor else None

    def of_list(self, items: list[T], show: Callable[[T], Any] = lambda item: item) -> Page[Any]:
        """For a list that is computed whole. `show` sees only those that the page holds."""
        start = self.number or 0
        shown = fitting(map(show, items[start : start + self.limit]))
        end = start + len(shown)
        return Page.model_construct(items=shown, next=str(end) if end < len(items) else None)

    def of_stream(self, items: Iterable[Any]) -> Page[Any]:
        """For a list that is computed from its start, and no further than the page needs."""
        return self.of_list(list(islice(items, (self.number or 0) + self.limit + 1)))


class Where:
    """Conditions that all hold. Keywords are columns that must equal a value, unless it is None."""

    def __init__(self, **equal: object) -> None:
        self.conditions = ["true"]
        self.values: list[object] = []
        for column, value in equal.items():
            self.given(f"{column} = %s", value)

    def add(self, condition: str, *values: object) -> Self:
        self.conditions.append(f"({condition})")
        self.values += values
        return self

    def given(self, condition: str, value: object) -> Self:
        """Add a condition on one value, if there is a value."""
        return self if value is None else self.add(condition, *[value] * condition.count("%s"))

    def copy(self) -> "Where":
        return Where().add(str(self), *self.values)

    def __str__(self) -> str:
        return " AND ".join(self.conditions)


class Keyset:
    """An order such as `name, id` or `scheduled_at, id DESC`: unique, and all in one direction."""

    def __init__(self, table: Table, order: str) -> None:
        self.descending = order.endswith(" DESC")
        self._table = table
        self.columns = order.removesuffix(" DESC").split(", ")
        self.order_by = ", ".join(c + " DESC" * self.descending for c in self.columns)
        self.reverse = ", ".join(c + " DESC" * (not self.descending) for c in self.columns)

    def resume(self, where: Where, cursor: str | None) -> Where:
        if not cursor:
            return where
        values = [unquote(part) for part in cursor.split(",")]
        if len(values) != len(self.columns):
            raise foreign_cursor()
        casts = ", ".join(f"%s::{self._table.columns[c].split()[0]}" for c in self.columns)
        beyond = "<" if self.descending else ">"
        return where.add(f"({', '.join(self.columns)}) {beyond} ({casts})", *values)

    def page(self, rows: Sequence[Row], limit: int) -> Page[Any]:
        """`rows` has one more than fits if there is a next page. A `view` column is the item."""
        return self._page(rows[:limit], has_more=len(rows) > limit)

    def fetch(
        self,
        connection: Connection,
        query: str,
        values: Sequence[object],
        limit: int,
        large: Iterable[str] = ("view",),
        prepare: bool | None = None,
    ) -> Page[Any]:
        """`page`, for a query in this order whose `large` columns may hold much."""
        size = f"octet_length(concat({', '.join(large) or 'NULL'}))"
        query = up_to_bytes(query, size, self.order_by)
        rows, has_more = (
            connection.execute(query, values, prepare=prepare).fetchall()[:limit],
            False,
        )
        for row in rows:
            has_more = row.pop("is_followed")
            del row["bytes_before"]
        return self._page(rows, has_more)

    def cursor_after(self, row: Row) -> str:
        return ",".join(quote(str(row[column]), safe="") for column in self.columns)

    def _page(self, rows: Sequence[Row], has_more: bool) -> Page[Any]:
        cursor = self.cursor_after(rows[-1]) if has_more else None
        return Page.model_construct(items=[row.get("view", row) for row in rows], next=cursor)


def up_to_bytes(query: str, size: str, order: str, most: int | None = None) -> str:
    """The query's rows as far as the one that takes their sizes to `most`, by default a page's.

    The rest never leave the database. `is_followed` says whether a row had another after it.
    """
    return f"""
        SELECT * FROM (
            SELECT *, sum({size}) OVER earlier AS bytes_before,
                lead(true, 1, false) OVER earlier AS is_followed
            FROM ({query}) whole
            WINDOW earlier AS (ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        ) sized WHERE coalesce(bytes_before, 0) < {most or PAGE_BYTES:d} ORDER BY {order}
    """


def fitting(items: Iterable[T]) -> list[T]:
    """As many as a page's bytes hold. The rest are never asked for."""
    taken, room = [], PAGE_BYTES
    for item in items:
        taken.append(item)
        if (room := room - len(to_json(item, serialize_unknown=True))) <= 0:
            break
    return taken


def select_page(
    connection: Connection, table: Table, select: str, where: Where, order: str, paging: Paging
) -> Page[Any]:
    keyset = Keyset(table, order)
    keyset.resume(where, paging.cursor)
    columns = ", ".join(dict.fromkeys([*select.split(", "), *keyset.columns]))
    query = f"""SELECT {columns} FROM {table.name} WHERE {where}
                ORDER BY {keyset.order_by} LIMIT {paging.limit + 1:d}"""
    names = (each.rpartition(" AS ")[2].strip() for each in select.split(","))
    large = [name for name in names if table.columns.get(name, "json") in ("json", "text")]
    return keyset.fetch(connection, query, where.values, paging.limit, large)


def foreign_cursor() -> Invalid:
    return Invalid(Problem("This is not a cursor that this list gave out.", ("cursor",)))


def unseen(type: str) -> str:
    """A parameter that the planner cannot look at, so it keeps one plan and spares planning."""
    return f"(SELECT %s::{type})"


def containing(text: str | None) -> str | None:
    """A LIKE pattern in which the user's text stays text."""
    return text and "%" + text.replace("\\", "\\\\").replace("%", r"\%").replace("_", r"\_") + "%"

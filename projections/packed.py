"""The packed form of a read model's finished rows, which are most of what it ever holds.

A row is either in its table or packed, never both. Packed, it is an entry in each of a few sorted
maps, which stand in for the table's indexes. Whoever reads both needs one snapshot for the two.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

import orjson

from domain.kernel.indexes import instant_key
from projections.paging import Where
from projections.sorted_maps import SortedMap, create_sql
from projections.tables import Connection, Projection, Row, Rows

ROWS = "rows"  # the map by the table's own key
SEPARATOR = "\x01"  # sorts before all else, so a key sorts as its parts do

Entries = Callable[[Row], Iterable[tuple[str, str, str]]]
"""A row's part in the maps: the name of each, a key and a value. Its times are `instant_key`s."""


def key_of(*parts: str) -> str:
    return SEPARATOR.join(parts)


def prefix_of(*parts: str) -> str:
    return key_of(*parts, "")


class Packed:
    def __init__(self, table: Projection, finished: str, entries: Entries) -> None:
        """`finished` is the condition on a row that may be packed."""
        self.name = f"packed_{table.name}"
        self.table, self.finished, self._entries = table, finished, entries
        table.packed = self

    def create_sql(self) -> str:
        return create_sql(self.name)

    def map(self, name: str = ROWS) -> SortedMap:
        return SortedMap(self.name, name)

    def pack(self, connection: Connection, where: Where, limit: int) -> list[Row]:
        """Move the first finished rows that match. The caller holds the `lock`."""
        table = self.table.name
        statement = f"""
            DELETE FROM {table} WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM {table} WHERE ({self.finished}) AND {where}
                ORDER BY {", ".join(self.table.key)} LIMIT {limit:d} FOR UPDATE
            )) RETURNING *
        """
        moved = connection.execute(statement, where.values, binary=True, prepare=False)
        rows = sorted(map(_plain, moved.fetchall()), key=self.table.key_of)
        self.update(connection, rows, are_kept=True)
        return rows

    def may_hold(self, state: Any) -> bool:
        """Whether the row of an aggregate in this state may be packed."""
        return False

    def delete(self, connection: Connection, keys: Iterable[Row]) -> None:
        """Rows with these key columns are being deleted. Of most tables, no packed one ever is."""

    def drop(self, connection: Connection, ids: Collection[str]) -> list[Row]:
        """Take away those of these rows that are packed, in the caller's transaction."""
        self.lock(connection)
        rows = list(self.rows(connection, ids).values())
        self.update(connection, rows, are_kept=False)
        return rows

    def rows(self, connection: Connection, ids: Collection[str]) -> dict[str, Row]:
        return {id: orjson.loads(row) for id, row in self.map().get(connection, ids).items()}

    def lock(self, connection: Connection) -> None:
        """One for all the packed tables of a schema, so a rebuild has its own."""
        connection.execute(
            f"""SELECT pg_advisory_xact_lock(relnamespace::integer, 0)
                FROM pg_class WHERE oid = '{self.name}'::regclass"""
        )

    def update(self, connection: Connection, rows: Sequence[Row], are_kept: bool) -> None:
        """Put these rows' entries in the maps, or take them out."""
        changes: dict[str, dict[str, str | None]] = defaultdict(dict)
        for row in rows:
            for name, key, value in self._entries(row):
                changes[name][key] = value if are_kept else None
        for name, entries in changes.items():
            self.map(name).update(connection, entries)


class PackedListing(Packed):
    """Of aggregates that have ended. It keeps their rows whole, by id.

    One that changes again, as by a rerun, is back in its table with that commit.
    """

    def __init__(
        self, table: Projection, finished: str, orders: Entries, end: str = "ended_at"
    ) -> None:
        """`end` names the time of that, in the state and in the view."""

        def entries(row: Row) -> Iterator[tuple[str, str, str]]:
            yield ROWS, row["id"], orjson.dumps(row).decode()
            yield from orders(row)

        super().__init__(table, f"view ->> '{end}' IS NOT NULL AND {finished}", entries)
        self.end = end

    def may_hold(self, state: Any) -> bool:
        return getattr(state, self.end) is not None

    def unpack(self, connection: Connection, ids: Collection[str]) -> None:
        rows = Rows()
        rows.put_distinct(self.table, self.drop(connection, ids))
        rows.write(connection)


def _plain(row: Row) -> Row:
    return {
        column: instant_key(value) if isinstance(value, datetime) else value
        for column, value in row.items()
        if value is not None
    }

"""Packing the read models' finished rows, which is what keeps them small.

The operation log leads: as the rows of some events are packed, so are the occurrences that they are
about, and the instances and runs that have ended. A step is one short transaction, and does not
hold the writer's lock: only a command that changes something of that kind waits for it.
"""

from collections.abc import Collection, Iterator

from infra.ledger import envelope
from infra.ledger.schema import REBUILD_LOCK, VIEWS_SCHEMA
from infra.ledger.versions import is_ours, unbuilt_in
from projections.events import lines_at
from projections.index_entries import PACKED_ENTRIES
from projections.instances import PACKED_INSTANCES
from projections.operations import PACKED_OPERATIONS
from projections.packed import ROWS, Packed
from projections.paging import Where
from projections.runs import PACKED_RUNS
from projections.sorted_maps import SortedMap
from projections.tables import Connection, Row
from projections.triggers import PACKED_OCCURRENCES

EVENTS_LEFT = 400
"""The newest stay as they are, since most reads are of them. It takes as many to start a step."""
ROWS_A_STEP = 2000

LISTINGS = (PACKED_INSTANCES, PACKED_RUNS, PACKED_OCCURRENCES)
ALL_PACKED = (PACKED_OPERATIONS, PACKED_ENTRIES, *LISTINGS)


class Postponed(Exception):
    """The read models are being rebuilt or checked, or another version has taken over."""


class Compaction:
    """Each of its iterators yields between steps, and may be left there.

    A rebuild names the tables of its `shadow` schema, which nobody else uses.
    """

    def __init__(self, connection: Connection, shadow: Collection[Packed] | None = None) -> None:
        self._connection, self._is_live = connection, shadow is None
        self._tables = ALL_PACKED if shadow is None else shadow
        self._rows = ROWS_A_STEP if shadow is None else 10 * ROWS_A_STEP

    def step(self, after: int, last: int) -> int:
        """Pack the next events' rows, up to `last`. Returns the position reached.

        `after` is 0, or what an earlier step returned.
        """
        with self._connection.transaction():
            self._begin(PACKED_OPERATIONS)
            start = PACKED_OPERATIONS.map().last_key_sql()
            where = Where().add(f"position > greatest(%s, {start}::bigint)", after)
            rows = self._pack(PACKED_OPERATIONS, where.add("position <= %s", last))
            subjects = " ".join({row["subject"] for row in rows})
            for table in LISTINGS:
                self._pack(table, Where().add("id = ANY(string_to_array(%s, ' '))", subjects))
            self._pack(PACKED_ENTRIES, Where())
        return rows[-1]["position"] if len(rows) == self._rows else last

    def through(self, last: int) -> Iterator[None]:
        """All up to an event. That includes rows that an erasure has brought back."""
        reached = 0 if PACKED_OPERATIONS in self._tables else last
        while reached < last:
            reached = self.step(reached, last)
            yield
        [line] = lines_at(self._connection, [last])
        time = envelope.decode(line.envelope).time
        for table in LISTINGS:
            ended, after = f"(view ->> '{table.end}')::timestamptz <= %s AND id > %s", ""
            while rows := self._sweep(table, Where().add(ended, time, after)):
                after = max(row["id"] for row in rows)
                yield
        while self._sweep(PACKED_ENTRIES, Where()):
            yield

    def _sweep(self, table: Packed, where: Where) -> list[Row]:
        if table not in self._tables:
            return []
        with self._connection.transaction():
            self._begin(table)
            return self._pack(table, where)

    def _pack(self, table: Packed, where: Where) -> list[Row]:
        return table.pack(self._connection, where, self._rows) if table in self._tables else []

    def _begin(self, table: Packed) -> None:
        connection = self._connection
        if self._is_live:
            trying = f"SELECT WHERE pg_try_advisory_xact_lock_shared({REBUILD_LOCK})"
            if unbuilt_in(connection) or not connection.execute(trying).rowcount:
                raise Postponed
            if not is_ours(connection):
                raise Postponed
        table.lock(connection)


def compacted_to(connection: Connection) -> int:
    """The position of the last packed row of the operation log that is in use."""
    table = f"{VIEWS_SCHEMA}.{PACKED_OPERATIONS.name}"
    if not connection.execute("SELECT WHERE to_regclass(%s) IS NOT NULL", [table]).rowcount:
        return 0
    [row] = connection.execute(f"SELECT {SortedMap(table, ROWS).last_key_sql()} AS last")
    return int(row["last"] or 0)

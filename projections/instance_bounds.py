"""Where a page of the instances of many tasks lies, without reading them all or everyone else's.

No index orders the instances of a set of tasks. One orders those of each stripe, which is a state
and a kind. A walk back along a stripe soon fills a page if the tasks are common there, and a look
at each task is cheaper if they are not. So each way is tried for as long as the next would take.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from math import ceil
from operator import itemgetter

from projections.instances import INSTANCES
from projections.paging import Keyset, Paging, Where, unseen
from projections.tables import Connection, Row

# More tasks than this take long to list, so a first walk looks up the task of each row instead.
MOST_TASKS_LISTED_FIRST = 25_000
MOST_LOOKUPS = 2000
ROWS_WALKED_A_LOOK = 4

_COLUMNS = "task_id, state, kind, scheduled_at, id"
_STRIPES = f"unnest({unseen('text[]')}, {unseen('text[]')}) stripes(s, k)"
# PostgreSQL hashes a constant array. CASE keeps the planner from weighing each of its elements.
_LISTED = "CASE WHEN task_id = ANY(string_to_array(%s, ' ')) THEN true END"
_place_of = itemgetter("scheduled_at", "id")
_stripe_of = itemgetter("s", "k")


class Bounds:
    """Each instance of the page meets `where`, and shares its task and stripe with a row."""

    def __init__(
        self, connection: Connection, project: str, facets: Where, order: str, paging: Paging
    ) -> None:
        self.rows: list[Row] = []
        self._connection = connection
        self._project = project
        self._facets = facets
        self._lookup = f"EXISTS (SELECT FROM task_facets WHERE id = task_id AND {facets} OFFSET 0)"
        self._keyset = Keyset(INSTANCES, order)
        self._cursor = paging.cursor
        self._wanted = paging.limit + 1
        self._onward = Where()
        self._open: list[tuple[str, str]] = []

    @property
    def where(self) -> Where:
        where = self._onward.copy()
        if len(self.rows) == self._wanted:
            within = ">=" if self._keyset.descending else "<="
            where.add(f"(scheduled_at, id) {within} (%s, %s)", *_place_of(self.rows[-1]))
        return where

    def find(self, among: Mapping[str, set[str]], where: Where) -> None:
        self._open = list(product(among["state"], among["kind"]))
        self._onward = self._keyset.resume(where.copy(), self._cursor)
        ids = self._task_ids(MOST_TASKS_LISTED_FIRST + 1)
        if ids.count(" ") >= MOST_TASKS_LISTED_FIRST:
            self._walk(MOST_LOOKUPS, self._lookup, self._facets.values)
            ids = self._task_ids() if self._open else ""
        if ids:
            tasks = ids.count(" ") + 1
            self._walk(ROWS_WALKED_A_LOOK * tasks, _LISTED, [ids])
            self._look(ids, ceil(self._wanted / tasks))

    def _task_ids(self, limit: int | None = None) -> str:
        """As one text, since a list of thousands takes longer to convert than to use."""
        query = f"""SELECT coalesce(string_agg(id, ' '), '') AS ids
                    FROM (SELECT id FROM task_facets WHERE {self._facets} LIMIT %s) found"""
        [found] = self._connection.execute(query, [*self._facets.values, limit], prepare=False)
        return str(found["ids"])

    def _walk(self, steps: int, condition: str, values: Sequence[object]) -> None:
        """A stripe stays open if these steps neither fill a page nor come to its last row."""
        where = self.where.add("project = %s AND state = s AND kind = k", self._project)
        stripe, first = f"FROM instances WHERE {where}", f"ORDER BY {self._keyset.order_by} LIMIT"
        query = f"""
            SELECT s, k, found.* FROM {_STRIPES},
            LATERAL (SELECT id {stripe} ORDER BY {self._keyset.reverse} LIMIT 1) final(last_id)
            LEFT JOIN LATERAL (
                SELECT *, id = last_id AS is_last, id <> last_id OR {self._lookup} AS matches
                FROM (SELECT {_COLUMNS} {stripe} {first} {steps:d}) walked
                WHERE id = last_id OR {condition} {first} {self._wanted:d}
            ) found ON true
        """
        rows = self._ask(query, [*where.values, *self._facets.values, *where.values, *values])
        self._take([row for row in rows if row["matches"]])
        ended, met = {_stripe_of(r) for r in rows if r["is_last"]}, Counter(map(_stripe_of, rows))
        self._open = [each for each in met if met[each] < self._wanted and each not in ended]

    def _look(self, ids: str, rows_a_task: int) -> None:
        where, first = self.where, f"ORDER BY {self._keyset.order_by} LIMIT"
        query = f"""
            SELECT found.* FROM {_STRIPES}, string_to_table(%s, ' ') t, LATERAL (
                SELECT {_COLUMNS} FROM instances WHERE task_id = t AND state = s AND kind = k
                AND {where} {first} {rows_a_task:d}
            ) found {first} {self._wanted:d}
        """
        self._take(self._ask(query, [ids, *where.values]))

    def _ask(self, query: str, values: Sequence[object]) -> list[Row]:
        """Of the stripes that are still open."""
        if not self._open:
            return []
        states, kinds = map(list, zip(*self._open, strict=True))
        return self._connection.execute(query, [states, kinds, *values], prepare=False).fetchall()

    def _take(self, rows: list[Row]) -> None:
        distinct = {row["id"]: row for row in (*self.rows, *rows)}.values()
        self.rows = sorted(distinct, key=_place_of, reverse=self._keyset.descending)[: self._wanted]

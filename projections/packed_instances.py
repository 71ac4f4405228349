"""Searching the packed instances: `instance_search` asks their table the same in SQL."""

import heapq
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice, product

from domain.instances.instance import ENDED
from domain.kernel.indexes import instant_key
from domain.search.terms import Term
from projections.instances import INSTANCES, PACKED_INSTANCES, listed_as
from projections.merging import id_at, merged, stripes_of
from projections.packed import key_of, prefix_of
from projections.paging import Where
from projections.sorted_maps import Entry, Span
from projections.tables import Connection

# If these do not fill a page, all the tasks that match are listed.
FIRST_ENTRIES = 1000
ENTRIES_WALKED_A_LOOK = 150


class PackedSearch:
    """`among` has the values that columns may have, `terms` all the conditions on an instance
    itself, and `facets` those on its task.
    """

    def __init__(
        self,
        connection: Connection,
        project: str,
        among: Mapping[str, set[str]],
        terms: Sequence[Term],
        facets: Where | None,
        descending: bool,
        wanted: int,
    ) -> None:
        self._connection, self._project, self._facets = connection, project, facets
        self._descending, self._wanted = descending, wanted
        self._stripes = list(product(among["state"] & {*ENDED}, among["kind"]))
        self._only = {column: among[column] for column in ("task_id", "run") if column in among}
        self._never: set[str] = set()  # an id says what kind of thing it is of
        self._period = Span()
        for term in terms:
            if term.field in ("from", "to"):
                edge = instant_key(edge_of(term))
                is_start = (term.field == "from") != term.negated
                self._period = self._period.within(Span(edge) if is_start else Span(high=edge))
            elif term.field in ("task", "parent", "run") and term.negated:
                self._never.update(term.values)
        self._not_ids = {id for t in terms if t.field == "id" and t.negated for id in t.values}
        ids = [set(term.values) for term in terms if term.field == "id" and not term.negated]
        self._ids = set.intersection(*ids) if ids else None

    def places(self, span: Span) -> Iterable[str]:
        span = span.within(self._period)
        if not self._stripes:
            return ()
        entries = filter(self._admits, self._entries(span))
        if self._facets is None:
            return (place for place, _ in entries)
        found: list[str] = []
        while some := list(islice(entries, FIRST_ENTRIES)):
            tasks = self._tasks({_task(value) for _, value in some})
            found += [place for place, value in some if _task(value) in tasks]
            if len(found) >= self._wanted or len(some) < FIRST_ENTRIES:
                break
            if not self._only and self._ids is None:
                return self._of_tasks(self._tasks(), span)
        return found

    def _entries(self, span: Span) -> Iterator[Entry]:
        """From the narrowest order that there is."""
        if self._ids is not None:
            rows = INSTANCES.packed_rows(self._connection, self._ids).values()
            found = [
                (place, listed_as(row))
                for row in rows
                if row["project"] == self._project and (row["state"], row["kind"]) in self._stripes
                if span.low <= (place := key_of(row["scheduled_at"], row["id"])) < span.high
            ]
            return iter(sorted(found, reverse=self._descending))
        scope, values = next(iter(self._only.items()), ("project", {self._project}))
        return self._merged(scope, values, self._stripes, span)

    def _of_tasks(self, tasks: set[str], span: Span) -> list[str]:
        """As in `instance_bounds`, a stripe is walked for as long as a look would take."""
        prefixes = {prefix_of(self._project, *stripe): stripe for stripe in self._stripes}
        order, found = PACKED_INSTANCES.map("project"), list[str]()
        stripes = stripes_of(self._connection, order, list(prefixes), span, self._descending)
        for prefix, stripe in stripes.items():
            left = self._short_of(found, span)
            walked = islice(stripe, ENTRIES_WALKED_A_LOOK * len(tasks))
            some, is_done = list[str](), False
            for entry in walked:
                if is_done := len(some) == self._wanted or not left.low <= entry[0] < left.high:
                    break
                if _task(entry[1]) in tasks and self._admits(entry):
                    some.append(entry[0])
            if not is_done and next(stripe, None):
                looked = filter(
                    self._admits, self._merged("task_id", tasks, [prefixes[prefix]], left)
                )
                some = [place for place, _ in islice(looked, self._wanted)]
            found = list(heapq.merge(found, some, reverse=self._descending))[: self._wanted]
        return found

    def _short_of(self, found: Sequence[str], span: Span) -> Span:
        """What can still improve on a page."""
        if len(found) < self._wanted:
            return span
        return span.within(Span(found[-1]) if self._descending else Span(high=found[-1]))

    def _merged(
        self, scope: str, values: Iterable[str], stripes: Sequence[tuple[str, str]], span: Span
    ) -> Iterator[Entry]:
        prefixes = [prefix_of(value, *stripe) for value in values for stripe in stripes]
        order = PACKED_INSTANCES.map(scope)
        return merged(self._connection, order, prefixes, span, self._descending)

    def _admits(self, entry: Entry) -> bool:
        task, run = entry[1].split()
        return (
            task in self._only.get("task_id", (task,))
            and run in self._only.get("run", (run,))
            and self._never.isdisjoint((task, run))
            and id_at(entry[0]) not in self._not_ids
        )

    def _tasks(self, among: set[str] | None = None) -> set[str]:
        """Those that have the facets. One text is quicker to pass than a list of thousands."""
        where = (self._facets or Where()).copy()
        where.given("id = ANY(string_to_array(%s, ' '))", among and " ".join(among))
        query = f"SELECT coalesce(string_agg(id, ' '), '') AS ids FROM task_facets WHERE {where}"
        [found] = self._connection.execute(query, where.values, prepare=False)
        return set(found["ids"].split())


def edge_of(term: Term) -> datetime:
    """Of a term `from` or `to`, which holds if any of its times does."""
    return (min if term.field == "from" else max)(map(datetime.fromisoformat, term.values))


def _task(listed: str) -> str:
    return listed.partition(" ")[0]

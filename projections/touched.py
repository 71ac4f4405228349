"""The things that some events of a period concern, in the order of their ids."""

from collections.abc import Collection
from typing import Any

from domain.kernel.events import Event
from projections.operations import OPERATIONS, subjects_touched
from projections.paging import Keyset, Page, Paging, Where
from projections.tables import Connection

# More events than this are not sorted: their subjects are met on a walk along all of their kind.
MOST_EVENTS_SORTED = 5000

BY_SUBJECT = Keyset(OPERATIONS, "subject")


def touched(
    connection: Connection,
    scope: Where,
    types: Collection[type[Event]],
    ends: tuple[int, int],
    paging: Paging,
) -> Page[Any]:
    """By events of those types, after the first of two positions and up to the second."""
    chosen = scope.copy()
    chosen.add("type = ANY(%s)", [each.event_type for each in types])
    where = Where().add("position > %s AND position <= %s", *ends)
    query = f"SELECT FROM operations WHERE {where} AND {chosen} OFFSET {MOST_EVENTS_SORTED} LIMIT 1"
    if not connection.execute(query, [*where.values, *chosen.values], prepare=False).rowcount:
        return subjects_touched(connection, where.add(str(chosen), *chosen.values), paging)
    # IS TRUE keeps the planner from the other indexes, whose rows it would have to sort.
    BY_SUBJECT.resume(where.add(f"({chosen}) IS TRUE", *chosen.values), paging.cursor)
    first = f"ORDER BY subject LIMIT {paging.limit + 1:d}"
    # An id is its kind, then `:` or `_`, both of which sort before the backtick.
    query = f"""
        SELECT found.* FROM unnest(%s::text[]) kind, LATERAL (
            SELECT DISTINCT subject FROM operations
            WHERE subject > kind AND subject < kind || '`' AND {where} {first}
        ) found {first}
    """
    kinds = list({each.stream_kind for each in types})
    rows = connection.execute(query, [kinds, *where.values], prepare=False).fetchall()
    return BY_SUBJECT.page(rows, paging.limit)

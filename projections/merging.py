"""Pages that merge one short scan for each combination of a few columns' values.

So one index serves every mix of those filters, and a page costs the same however rare its rows are.
The packed rows are scanned likewise. There a row's *place* is the end of its key: the columns of
the order.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from itertools import islice
from typing import Any
from urllib.parse import unquote

from domain.kernel.indexes import instant_key
from projections.packed import SEPARATOR, key_of
from projections.paging import (
    Keyset,
    Page,
    Paging,
    Where,
    fitting,
    foreign_cursor,
    unseen,
    up_to_bytes,
)
from projections.sorted_maps import HIGHEST, Entry, SortedMap, Span
from projections.tables import Connection, Row
from projections.views import Listing

ROWS_A_READ = 128


def merged_page(
    connection: Connection,
    table: Listing,
    among: Mapping[str, Iterable[str]],
    where: Where,
    order: str,
    paging: Paging,
    packed: Callable[[Span], Iterable[str]],
) -> Page[Any]:
    """An index must hold the columns of `among`, then those of `order`, which end with `id`.

    `packed` gives the places, within a span and in that order, of the packed rows that match.
    """
    keyset, wanted = Keyset(table, order), paging.limit + 1
    keyset.resume(where, paging.cursor)
    columns = ", ".join(keyset.columns)
    first = f"ORDER BY {keyset.order_by} LIMIT {wanted:d}"
    each = unseen("text[]")
    query = f"""
        SELECT {columns}, (SELECT view FROM {table.name} WHERE id = top.id) FROM (
            SELECT found.* FROM {"".join(f"unnest({each}) each_{c}, " for c in among)} LATERAL (
                SELECT {columns} FROM {table.name}
                WHERE {"".join(f"{c} = each_{c} AND " for c in among)} {where} {first}
            ) found {first}
        ) top {first}
    """
    query = up_to_bytes(query, "octet_length(view::text)", keyset.order_by)
    rows = connection.execute(query, [*map(sorted, among.values()), *where.values]).fetchall()
    known = {_place([row[column] for column in keyset.columns]): row for row in rows}
    is_cut = len(rows) == wanted or bool(rows and rows[-1]["is_followed"])
    near, far = _resuming(paging.cursor), next(reversed(known)) if is_cut else None
    low, high = (far, near) if keyset.descending else (near, far)
    span = Span(low + SEPARATOR if low else "", high or HIGHEST)
    places = sorted([*known, *islice(packed(span), wanted)], reverse=keyset.descending)
    if len(places) == len(known):
        views = [row["view"] for row in rows[: paging.limit]]
    else:
        views = fitting(_views(connection, table, places[: paging.limit], known))
    if len(views) == len(places) and not is_cut:
        return Page.model_construct(items=views, next=None)
    *times, id = places[len(views) - 1].split(SEPARATOR)
    last = zip(keyset.columns, [*map(datetime.fromisoformat, times), id], strict=True)
    return Page.model_construct(items=views, next=keyset.cursor_after(dict(last)))


def stripes_of(
    connection: Connection, order: SortedMap, prefixes: Sequence[str], span: Span, descending: bool
) -> dict[str, Iterator[Entry]]:
    """The places and values under each prefix that has any within a span."""
    scans = order.scans(connection, [span.under(prefix) for prefix in prefixes], descending)
    return {prefixes[n]: _without(len(prefixes[n]), scan) for n, scan in scans.items()}


def merged(
    connection: Connection, order: SortedMap, prefixes: Sequence[str], span: Span, descending: bool
) -> Iterator[Entry]:
    """The same in one order."""
    stripes = stripes_of(connection, order, prefixes, span, descending)
    return heapq.merge(*stripes.values(), reverse=descending)


def id_at(place: str) -> str:
    return place.rpartition(SEPARATOR)[2]


def _without(start: int, entries: Iterable[Entry]) -> Iterator[Entry]:
    return ((key[start:], value) for key, value in entries)


def _place(values: Sequence[Any]) -> str:
    return key_of(*map(instant_key, values[:-1]), values[-1])


def _resuming(cursor: str | None) -> str | None:
    if not cursor:
        return None
    *times, id = map(unquote, cursor.split(","))
    try:
        return _place([*map(datetime.fromisoformat, times), id])
    except (ValueError, OverflowError):
        raise foreign_cursor() from None


def _views(
    connection: Connection, table: Listing, places: Sequence[str], known: Mapping[str, Row]
) -> Iterator[Row]:
    for start in range(0, len(places), ROWS_A_READ):
        some = places[start : start + ROWS_A_READ]
        packed = table.packed_rows(connection, [id_at(at) for at in some if at not in known])
        yield from ((known.get(at) or packed[id_at(at)])["view"] for at in some)

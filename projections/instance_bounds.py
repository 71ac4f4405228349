"""Where a page of the instances of many tasks lies, without reading them all or everyone else's.

No index orders the instances of a set of tasks. A walk back in time soon fills a page if they are
common, and a look at each task is cheaper if they are not. So the walk goes on for as long as the
looks would take, and the looks follow where it was not enough.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from operator import itemgetter

from projections.instances import INSTANCES
from projections.paging import Keyset, Paging, Where
from projections.tables import Connection, Row

ROWS_WALKED_A_LOOK = 4

_COLUMNS = "task_id, state, kind, scheduled_at, id"
place_of = itemgetter("scheduled_at", "id")


def bounding_rows(
    connection: Connection,
    project: str,
    task_ids: Sequence[str],
    among: Mapping[str, set[str]],
    where: Where,
    order: str,
    paging: Paging,
) -> list[Row]:
    """Some matches, in order. Every instance of the page has the task, state and kind of one of
    them, and if they are more than a page, lies no further than the last.
    """
    if not task_ids:
        return []
    keyset, wanted, ids = Keyset(INSTANCES, order), paging.limit + 1, " ".join(task_ids)
    onward = keyset.resume(Where().add(str(where), *where.values), paging.cursor)
    first = f"ORDER BY {keyset.order_by} LIMIT"
    steps = ROWS_WALKED_A_LOOK * len(task_ids)
    walk = f"""
        SELECT found.* FROM unnest(%s::text[]) s, unnest(%s::text[]) k, LATERAL (
            SELECT {_COLUMNS}, step = {steps:d} AS gave_up FROM (
                SELECT *, row_number() OVER (ORDER BY {keyset.order_by} ROWS CURRENT ROW) AS step
                FROM (
                    SELECT {_COLUMNS} FROM instances
                    WHERE project = %s AND state = s AND kind = k AND {onward} {first} {steps:d}
                ) walked
            ) numbered
            WHERE step = {steps:d} OR task_id IN (SELECT string_to_table(%s, ' '))
            {first} {wanted:d}
        ) found
    """
    looks = f"""
        SELECT found.* FROM string_to_table(%s, ' ') t, LATERAL (
            SELECT {_COLUMNS} FROM instances WHERE task_id = t AND state = %s AND kind = %s
            AND {onward} {first} {ceil(wanted / len(task_ids)):d}
        ) found {first} {wanted:d}
    """
    values = [list(among["state"]), list(among["kind"]), project, *onward.values, ids]
    rows = connection.execute(walk, values).fetchall()
    for state, kind in [(row["state"], row["kind"]) for row in rows if row["gave_up"]]:
        rows = [row for row in rows if (row["state"], row["kind"]) != (state, kind)]
        rows += connection.execute(looks, [ids, state, kind, *onward.values])
    return sorted(rows, key=place_of, reverse=order.endswith("DESC"))[:wanted]

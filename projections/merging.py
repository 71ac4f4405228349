"""Pages that merge one short index scan for each combination of a few columns' values.

So one index serves every mix of those filters, and a page costs the same however rare its rows are.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from projections.paging import Keyset, Page, Paging, Where, unseen
from projections.tables import Connection, Table


def merged_page(
    connection: Connection,
    table: Table,
    among: Mapping[str, Iterable[str]],
    where: Where,
    order: str,
    paging: Paging,
) -> Page[Any]:
    """An index must hold the columns of `among`, then those of `order`, which end with `id`."""
    keyset = Keyset(table, order)
    keyset.resume(where, paging.cursor)
    columns = ", ".join(keyset.columns)
    first = f"ORDER BY {keyset.order_by} LIMIT {paging.limit + 1:d}"
    each = unseen("text[]")
    query = f"""
        SELECT {columns}, (SELECT view FROM {table.name} WHERE id = top.id) FROM (
            SELECT found.* FROM {"".join(f"unnest({each}) each_{c}, " for c in among)} LATERAL (
                SELECT {columns} FROM {table.name}
                WHERE {"".join(f"{c} = each_{c} AND " for c in among)} {where} {first}
            ) found {first}
        ) top {first}
    """
    values = [*map(sorted, among.values()), *where.values]
    return keyset.fetch(connection, query, values, paging.limit)

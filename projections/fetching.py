"""Reading thousands of a projection's rows by their ids."""

from collections.abc import Iterable
from typing import Any

import orjson

from projections.tables import Connection, Table


def each_by_id(connection: Connection, table: Table, value: str, ids: Iterable[str]) -> list[Any]:
    """The value of an expression for each, as JSON and in the order given."""
    # One row, since psycopg would spend more on a thousand than PostgreSQL does.
    query = f"""
        SELECT json_agg((SELECT {value} FROM {table.name} WHERE id = wanted.id) ORDER BY n) AS found
        FROM json_array_elements_text(%s::json) WITH ORDINALITY wanted(id, n)
    """
    [row] = connection.execute(query, [orjson.dumps(list(ids)).decode()])
    return row["found"] or []

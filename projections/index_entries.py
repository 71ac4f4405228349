"""Where the decision indexes are stored."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson

from projections.tables import ID, Connection, Projection, Row, Rows

INDEX_ENTRIES = Projection(
    "index_entries",
    {"name": ID, "key": ID, "place": ID, "value": "json"},
    key=["name", "key", "place"],
    version=2,
)


def store_entries(rows: Rows, buckets: Mapping[tuple[str, str], Mapping[str, Any]]) -> None:
    """The values of each index and key, by their place. None takes an entry away."""
    kept: list[Row] = []
    gone: list[Row] = []
    for (name, key), changes in buckets.items():
        for place, value in changes.items():
            row = {"name": name, "key": key, "place": place, "value": value}
            (gone if value is None else kept).append(row)
    rows.put_distinct(INDEX_ENTRIES, kept, gone)


def first_entries(
    connection: Connection, name: str, keys: Sequence[str], start: str, limit: int
) -> list[dict[str, Any]]:
    """For each key, its first `limit` entries from `start` on."""
    query = """
        SELECT entry.* FROM json_array_elements_text(%s::json) AS wanted(key), LATERAL (
            SELECT key, place, value FROM index_entries
            WHERE name = %s AND key = wanted.key AND place >= %s ORDER BY place LIMIT %s
        ) entry
    """
    return connection.execute(query, [orjson.dumps(keys).decode(), name, start, limit]).fetchall()

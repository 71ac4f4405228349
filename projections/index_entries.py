"""Where the decision indexes are stored."""

from collections.abc import Sequence
from typing import Any

import orjson

from domain.kernel.indexes import Entry
from projections.tables import ID, Connection, Gone, Projection, Row

INDEX_ENTRIES = Projection(
    "index_entries",
    {"name": ID, "key": ID, "place": ID, "value": "json"},
    key=["name", "key", "place"],
)


def entry_row(entry: Entry) -> Row | Gone:
    name, key, order, value = entry
    row = {"name": name, "key": key, "place": order, "value": value}
    return Gone(row) if value is None else row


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

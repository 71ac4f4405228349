"""Where the decision indexes are stored.

Most entries have a row each in `index_entries`. Those that change with every run are read from a
row that the same commit writes anyway, so they cost no write of their own. While `instances` is
being rebuilt, its entries have rows here after all, so that scheduling goes on.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import orjson

from domain.instances.cursors import CURSORS, DUE
from domain.instances.instance import (
    ALARMS,
    EXPECTANT,
    QUEUE,
    RUNNING,
    SETBACKS,
    STATUSES,
    UNFINISHED,
    UNSTARTED,
    WAITERS,
    Instance,
)
from domain.kernel.indexes import Index
from projections.tables import ID, Connection, Projection, Row, Rows

# An instance has at most one entry in each of these, and its row in `instances` holds that.
OF_INSTANCES: tuple[Index[Any], ...] = (
    *(STATUSES, UNFINISHED, SETBACKS, UNSTARTED),
    *(WAITERS, EXPECTANT, ALARMS, QUEUE, RUNNING),
)
_COLUMNS_OF = {
    index.name: tuple(f"{index.name}_{part}" for part in ("key", "place", "value"))
    for index in OF_INSTANCES
}
ENTRY_COLUMNS = {
    column: type
    for columns in _COLUMNS_OF.values()
    for column, type in zip(columns, (ID, ID, "json"), strict=True)
}
ENTRY_INDEXES = [
    f"({key}, {place}) WHERE {key} IS NOT NULL" for key, place, _ in _COLUMNS_OF.values()
]

# `DUE` is the rows of `CURSORS` in another order: by due time, tick and task.
_DUE_PLACE = """((value ->> 1) || ' ' || (value ->> 2) || ' ' || key) COLLATE "C" """
_IS_CURSOR = f"name = '{CURSORS.name}'"

INDEX_ENTRIES = Projection(
    "index_entries",
    {"name": ID, "key": ID, "place": ID, "value": "json"},
    key=["name", "key", "place"],
    indexes=[f"({_DUE_PLACE}) WHERE {_IS_CURSOR}"],
    version=3,
)

_OF_CURSORS = {DUE.name: f"SELECT '', {_DUE_PLACE}, value FROM index_entries WHERE {_IS_CURSOR}"}
_ELSEWHERE = _OF_CURSORS | {
    name: f"SELECT {key}, {place}, {value} FROM instances WHERE {key} IS NOT NULL"
    for name, (key, place, value) in _COLUMNS_OF.items()
}


def entry_columns(instance: Instance) -> Row:
    row: Row = {}
    for entry in instance.entries():
        if columns := _COLUMNS_OF.get(entry.index_name):
            if columns[0] in row:
                raise TypeError(f"An instance's row cannot hold two entries of {entry.index_name}.")
            row[columns[0]], row[columns[1]], row[columns[2]] = entry[1:]
    return row


def store_entries(rows: Rows, buckets: Mapping[tuple[str, str], Mapping[str, Any]]) -> None:
    """The values of each index and key, by their place. None takes an entry away."""
    kept: list[Row] = []
    gone: list[Row] = []
    elsewhere = _elsewhere(rows.without)
    for (name, key), changes in buckets.items():
        if name not in elsewhere:
            for place, value in changes.items():
                row = {"name": name, "key": key, "place": place, "value": value}
                (gone if value is None else kept).append(row)
    rows.put_distinct(INDEX_ENTRIES, kept, gone)


def first_entries(
    connection: Connection,
    name: str,
    keys: Sequence[str],
    start: str,
    limit: int,
    unbuilt: Collection[str],
) -> list[dict[str, Any]]:
    """For each key, its first `limit` entries from `start` on."""
    query = f"""
        SELECT entry.* FROM json_array_elements_text(%s::json) AS wanted(key), LATERAL (
            SELECT * FROM {_entries_of(name, unbuilt)}
            WHERE key = wanted.key AND place >= %s ORDER BY place LIMIT %s
        ) entry
    """
    return connection.execute(query, [orjson.dumps(keys).decode(), start, limit]).fetchall()


def count_entries(connection: Connection, index: Index[Any], unbuilt: Collection[str]) -> int:
    [row] = connection.execute(f"SELECT count(*) FROM {_entries_of(index.name, unbuilt)}")
    return int(row["count"])


def copy_out_of_instances(connection: Connection) -> None:
    """Before that table is dropped. An index that it has no columns for has its rows here."""
    columns = connection.execute("SELECT * FROM instances LIMIT 0").description or []
    for name, (key, _, _) in _COLUMNS_OF.items():
        if any(column.name == key for column in columns):
            connection.execute("DELETE FROM index_entries WHERE name = %s", [name])
            connection.execute(
                f"INSERT INTO index_entries SELECT '{name}', * FROM {_entries_of(name, ())}"
            )


def _elsewhere(unbuilt: Collection[str]) -> Mapping[str, str]:
    return _OF_CURSORS if "instances" in unbuilt else _ELSEWHERE


def _entries_of(name: str, unbuilt: Collection[str]) -> str:
    # A planner that saw the name might look for one task's cursor along the whole index of `DUE`.
    own_rows = f"SELECT key, place, value FROM index_entries WHERE name = (SELECT '{name}')"
    return f"({_elsewhere(unbuilt).get(name, own_rows)}) entries(key, place, value)"

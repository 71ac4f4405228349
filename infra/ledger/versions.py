"""The version of each projection and decision index: in this code, and in the database."""

from collections.abc import Collection
from hashlib import sha256
from typing import Any

import orjson

from domain.kernel.indexes import INDEXES, Index
from projections.tables import PROJECTIONS, Connection


def name_of(index: Index[Any]) -> str:
    """In `projection_versions`, where a table goes by its own."""
    return f"index:{index.name}"


def current_versions() -> dict[str, str]:
    tables = {table.name: _digest(table.definition) for table in PROJECTIONS}
    return tables | {name_of(index): index.version for index in INDEXES.values()}


def views_version() -> str:
    """All of them in one. A server writes only while the installation's is its own."""
    return _digest(str(sorted(current_versions().items())))


def stored_versions(connection: Connection) -> dict[str, str | None]:
    """None for what is yet to be built."""
    rows = connection.execute("SELECT name, version FROM projection_versions")
    return {row["name"]: row["version"] for row in rows}


def store_versions(connection: Connection, unbuilt: Collection[str] = ()) -> None:
    """In a transaction, under the writer's lock."""
    versions = current_versions() | dict.fromkeys(unbuilt)
    connection.execute("DELETE FROM projection_versions")
    connection.execute(
        "INSERT INTO projection_versions SELECT * FROM json_each_text(%s::json)",
        [orjson.dumps(versions).decode()],
    )
    connection.execute("UPDATE installation SET views_version = %s", [views_version()])


def unbuilt_in(connection: Connection) -> frozenset[str]:
    rows = connection.execute("SELECT name FROM projection_versions WHERE version IS NULL")
    return frozenset(row["name"] for row in rows)


def is_ours(connection: Connection) -> bool:
    [found] = connection.execute("SELECT views_version FROM installation")
    return bool(found["views_version"] == views_version())


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:16]

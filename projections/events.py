"""The events table, and all the SQL that reads it. Other queries take `envelope_at` from here."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import orjson

from projections.paging import up_to_bytes
from projections.tables import Connection, Row, Table

EVENTS = Table(
    "events",
    {
        "originator_id": "text",
        "originator_version": "bigint",
        "topic": "text",
        "state": "bytea",
        "notification_id": "bigint",
        "hashes": "bytea",
        "mac": "bytea",
    },
    key=["notification_id"],
    rows="append",
)

_BETWEEN = "FROM events WHERE notification_id > %s AND notification_id <= %s"


def envelope_at(position: str) -> str:
    """An SQL expression for the exact bytes of the event whose position another one gives."""
    return f"(SELECT state FROM events WHERE notification_id = {position})"


def version_at(position: str) -> str:
    """Likewise, for its place in its stream."""
    return f"(SELECT originator_version FROM events WHERE notification_id = {position})"


def last_envelope_of(subject: str, types: Iterable[str]) -> str:
    """Likewise, for the bytes of a stream's last event of those types."""
    listed = ", ".join(f"'{type}'" for type in types)
    return f"""(SELECT state FROM events WHERE originator_id = {subject} AND topic IN ({listed})
                ORDER BY originator_version DESC LIMIT 1)"""


def last_position(connection: Connection) -> int:
    """Positions have no gaps, so this is the number of events too."""
    [row] = connection.execute("SELECT coalesce(max(notification_id), 0) AS last FROM events")
    return int(row["last"])


def newest_mac(connection: Connection) -> tuple[int, bytes | None]:
    """With the last position. A backup reads format 1 too, which lacks the column."""
    query = "SELECT * FROM events ORDER BY notification_id DESC LIMIT 1"
    row = connection.execute(query, binary=True, prepare=False).fetchone()
    return (row["notification_id"], row.get("mac")) if row else (0, None)


def last_macs(connection: Connection, limit: int) -> dict[int, bytes]:
    """By position, among the last 10,000 events, whether or not the table has the column."""
    query = """
        SELECT notification_id, mac FROM (
            SELECT notification_id, to_jsonb(e) ->> 'mac' AS mac
            FROM events e ORDER BY notification_id DESC LIMIT 10000
        ) recent WHERE mac IS NOT NULL LIMIT %s
    """
    rows = connection.execute(query, [limit])
    return {row["notification_id"]: bytes.fromhex(row["mac"][2:]) for row in rows}


def remove_after(connection: Connection, position: int) -> list[bytes]:
    """Only for rows that are no part of the ledger. Returns what they held."""
    connection.execute("ALTER TABLE events DISABLE TRIGGER USER")
    statement = "DELETE FROM events WHERE notification_id > %s RETURNING state"
    rows = connection.execute(statement, [position], binary=True).fetchall()
    connection.execute("ALTER TABLE events ENABLE TRIGGER USER")
    return [row["state"] for row in rows]


def rows_between(connection: Connection, after: int, last: int, limit: int) -> list[Row]:
    query = f"SELECT * {_BETWEEN} ORDER BY notification_id LIMIT %s"
    return connection.execute(query, [after, last, limit], binary=True).fetchall()


def rows_not_after(connection: Connection, position: int) -> int:
    """Rows with no position count too."""
    query = "SELECT count(*) FROM events WHERE (notification_id > %s) IS NOT TRUE"
    [row] = connection.execute(query, [position])
    return int(row["count"])


def subjects_between(connection: Connection, after: int, last: int) -> list[str]:
    rows = connection.execute(f"SELECT originator_id {_BETWEEN}", [after, last])
    return [row["originator_id"] for row in rows]


def exact_lines(connection: Connection, after: int, last: int) -> tuple[bytes, int]:
    """Up to a page's bytes of them, and the position that those reach."""
    events = f"SELECT notification_id AS position, state {_BETWEEN}"
    query = rf"""
        SELECT string_agg(state || '\x0a', '' ORDER BY position) AS lines, max(position)
        FROM ({up_to_bytes(events, "octet_length(state)", "position")}) page
    """
    [row] = connection.execute(query, [after, last], binary=True)
    return bytes(row["lines"] or b""), row["max"] or last


def envelopes_containing(
    connection: Connection, texts: Sequence[bytes], after: int, last: int
) -> list[bytes]:
    """Those that hold any of the texts, oldest first."""
    holds_any = " OR ".join(["position(%b IN state) > 0"] * len(texts))
    query = f"SELECT state {_BETWEEN} AND ({holds_any}) ORDER BY notification_id"
    return [row["state"] for row in connection.execute(query, [after, last, *texts], binary=True)]


def envelopes_at(connection: Connection, positions: Sequence[int]) -> list[bytes]:
    query = """SELECT state FROM events WHERE notification_id = ANY(%s::bigint[])
               ORDER BY notification_id"""
    return [row["state"] for row in connection.execute(query, [positions], binary=True)]


def positions_in_streams(
    connection: Connection, types: Sequence[str], not_ending_in: Sequence[str]
) -> list[int]:
    """In order, of the events of those types (or with none, of all) in the streams that count."""
    query = """
        SELECT array_agg(position ORDER BY position) AS found FROM (
            SELECT unnest(array_agg(notification_id)) AS position FROM events
            WHERE topic = ANY(%(types)s::text[]) OR cardinality(%(types)s::text[]) = 0
            GROUP BY originator_id HAVING max(notification_id) IS DISTINCT FROM
                max(notification_id) FILTER (WHERE topic = ANY(%(endings)s::text[]))
        ) wanted
    """
    [row] = connection.execute(query, {"types": types, "endings": not_ending_in}, binary=True)
    return row["found"] or []


def hashes_at(connection: Connection, positions: Iterable[int]) -> dict[int, bytes]:
    query = "SELECT notification_id, hashes FROM events WHERE notification_id = ANY(%s::bigint[])"
    rows = connection.execute(query, [list(positions)], binary=True)
    return {row["notification_id"]: row["hashes"] for row in rows}


def leaf_hashes(connection: Connection, after: int, last: int) -> bytes:
    leaves = "string_agg(substr(hashes, 1, 32), '' ORDER BY notification_id)"
    [row] = connection.execute(f"SELECT {leaves} AS leaves {_BETWEEN}", [after, last], binary=True)
    return bytes(row["leaves"] or b"")


def last_of_type(connection: Connection, subject: str, type: str, last: int) -> int | None:
    """The position of a stream's last event of a type, up to a position."""
    query = """SELECT max(notification_id) FROM events
               WHERE originator_id = %s AND topic = %s AND notification_id <= %s"""
    [row] = connection.execute(query, [subject, type, last])
    return int(row["max"]) if row["max"] else None


def newest_envelopes(
    connection: Connection, subject: str, types: Collection[str], version: int, limit: int
) -> list[bytes]:
    """A stream's events of those types, from that stream version back."""
    query = """SELECT state FROM events WHERE originator_id = %s AND originator_version <= %s
               AND topic = ANY(%s) ORDER BY originator_version DESC LIMIT %s"""
    rows = connection.execute(query, [subject, version, list(types), limit])
    return [row["state"] for row in rows]


def stream_rows(connection: Connection, versions: Mapping[str, int]) -> Iterable[Row]:
    """For many streams, each up to a version: the last snapshot (`is_snapshot`), then events."""
    query = """
        SELECT item.* FROM json_each_text(%s::json) AS wanted(id, version)
        LEFT JOIN LATERAL (
            SELECT * FROM snapshots
            WHERE originator_id = wanted.id AND originator_version <= wanted.version::bigint
            ORDER BY originator_version DESC LIMIT 1
        ) snapshot ON true,
        LATERAL (
            SELECT true AS is_snapshot, snapshot.* WHERE snapshot.state IS NOT NULL
            UNION ALL
            SELECT false, originator_id, originator_version, topic, state FROM events
            WHERE originator_id = wanted.id AND originator_version <= wanted.version::bigint
              AND originator_version > coalesce(snapshot.originator_version, 0)
            ORDER BY originator_version
        ) item
    """
    return connection.execute(query, [orjson.dumps(versions).decode()], binary=True)

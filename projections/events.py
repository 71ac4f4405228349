"""Reading events by position, whether they are rows of `events` or lines of `event_packs`.

Events move only from the first table to the second, oldest first, and the newest never does. So a
read is right if it is one statement, or if it looks in `events` first.
"""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from domain.audit.findings import Unverified
from domain.audit.merkle import HASH_SIZE, Frontier, leaf_hash
from projections import paging
from projections.compression import compress_each, expand_each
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

TILE = 256
"""No pack reaches across a multiple of this. Smaller subtrees are hashed anew from the lines."""

ROWS_A_READ = 1000
STORED_BYTES_A_READ = 512 * 1024


class Line(NamedTuple):
    position: int
    envelope: bytes


def event_rows(events: Sequence[tuple[object, int, str, bytes]], tree: Frontier) -> list[Row]:
    """From each one's subject, stream version, type and bytes. It moves the tree on."""
    frames = compress_each([event[3] for event in events])
    return [
        {
            "originator_id": subject,
            "originator_version": version,
            "topic": type,
            "state": frame,
            "hashes": tree.append(envelope),
            "notification_id": tree.size,
        }
        for (subject, version, type, envelope), frame in zip(events, frames, strict=True)
    ]


def read_any_format(connection: Connection) -> None:
    """For a session that must not migrate the database, which may be from before packs."""
    if connection.execute("SELECT WHERE to_regclass('event_frames') IS NULL").rowcount:
        connection.execute(
            """CREATE TEMP VIEW event_frames (first, last, hashes, content)
               AS SELECT notification_id, notification_id, hashes, state FROM events"""
        )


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
    return list(expand_each(row["state"] for row in rows))


def lines_between(
    connection: Connection, after: int, last: int, types: Collection[str] = ()
) -> Iterator[Line]:
    """Read as they are asked for. With `types`, it skips only the rows that hold none of them."""
    of_types = "AND topics && %(types)s::text[]" if types else ""
    frames = f"""
        SELECT first, last, content FROM event_frames
        WHERE last > %(after)s AND last < %(last)s::bigint + {TILE} AND first <= %(last)s {of_types}
        ORDER BY last LIMIT {ROWS_A_READ}
    """
    values = {"last": last, "types": list(types)}
    while after < last and (rows := _some(connection, frames, values | {"after": after})):
        for first, envelopes in unpacked(rows):
            start = max(after + 1, first)
            yield from map(Line, range(start, last + 1), envelopes[start - first :])
        after = rows[-1]["last"]


def lines_at(connection: Connection, positions: Iterable[int]) -> Iterator[Line]:
    """In order, and read as they are asked for."""
    frames = """
        SELECT DISTINCT ON (last) frame.* FROM unnest(%(positions)s::bigint[]) position, LATERAL (
            SELECT first, last, content FROM event_frames WHERE last >= position
            ORDER BY last LIMIT 1
        ) frame ORDER BY last
    """
    wanted, done = sorted(set(positions)), 0
    while some := wanted[done : done + ROWS_A_READ]:
        if not (rows := _some(connection, frames, {"positions": some})):
            raise missing(some[0])
        for first, envelopes in unpacked(rows):
            end = bisect_right(wanted, first + len(envelopes) - 1, done)
            for position in wanted[done:end]:
                if position < first:
                    raise missing(position)
                yield Line(position, envelopes[position - first])
            done = end


def with_envelopes(
    connection: Connection, rows: Sequence[Row], most_bytes: int | None = None
) -> list[Row]:
    """Rows in order of `position`, each with its event's bytes as `state`, as far as the one that
    takes those to `most_bytes`, by default a page's.
    """
    lines = _within(lines_at(connection, (row["position"] for row in rows)), most_bytes)
    return [row | {"state": line.envelope} for row, line in zip(rows, lines, strict=False)]


def exact_lines(connection: Connection, after: int, last: int) -> tuple[bytes, int]:
    """Up to a page's bytes of them, and the position that those reach."""
    lines = list(_within(lines_between(connection, after, last)))
    return b"".join(line.envelope + b"\n" for line in lines), lines[-1].position if lines else last


def scan(connection: Connection, texts: Sequence[bytes], after: int, last: int) -> list[Line]:
    """Those that hold any of the texts, oldest first."""
    lines = lines_between(connection, after, last)
    return [line for line in lines if any(map(line.envelope.__contains__, texts))]


def subjects_between(connection: Connection, after: int, last: int) -> list[str] | None:
    """None if some of those events are packed."""
    query = "SELECT originator_id FROM events WHERE notification_id > %s AND notification_id <= %s"
    subjects = [row["originator_id"] for row in connection.execute(query, [after, last])]
    return subjects if len(subjects) == last - after else None


def hashes_at(connection: Connection, positions: Iterable[int]) -> dict[int, bytes]:
    """Those of the subtrees that each event completes, lowest first."""
    query = "SELECT last, hashes FROM event_frames WHERE last = ANY(%s::bigint[])"
    wanted = sorted(positions)
    rows = connection.execute(query, [wanted], binary=True)
    found = {row["last"]: row["hashes"] for row in rows}
    unstored = (position for position in wanted if position not in found)
    for start, group in groupby(unstored, lambda position: position - position % TILE):
        inside, tile = set(group), Frontier()
        with suppress(ValueError):  # a line that has no leaf counts as missing
            for position, envelope in lines_between(connection, start, max(inside)):
                hashes = tile.append(envelope)
                if position in inside and position == start + tile.size:
                    found[position] = hashes
    return found


def leaf_hashes(connection: Connection, after: int, last: int) -> bytes:
    query = f"""
        SELECT string_agg(substr(hashes, 1, {HASH_SIZE}), '' ORDER BY notification_id) AS leaves,
            min(notification_id) - 1 AS packed
        FROM events WHERE notification_id > %s AND notification_id <= %s
    """
    [recent] = connection.execute(query, [after, last], binary=True)
    packed = lines_between(connection, after, recent["packed"] if recent["leaves"] else last)
    return b"".join([*(leaf_hash(line.envelope) for line in packed), recent["leaves"] or b""])


def unpacked(frames: Sequence[Row]) -> Iterator[tuple[int, list[bytes]]]:
    """The first position and the lines of each."""
    for frame, content in zip(frames, expand_each(row["content"] for row in frames), strict=True):
        first, last = frame["first"], frame["last"]
        envelopes = [content] if first == last else content.split(b"\n")
        if len(envelopes) != last - first + 1 or not content.startswith(b"{"):
            where = f"position {first}" if first == last else f"positions {first} to {last}"
            raise Unverified(f"What is stored for {where} is damaged.", first)
        yield first, envelopes


def missing(position: int) -> Unverified:
    return Unverified(f"The event at position {position} is missing.", position)


def _some(connection: Connection, frames: str, values: Row) -> list[Row]:
    query = up_to_bytes(frames, "octet_length(content)", "last", STORED_BYTES_A_READ)
    return connection.execute(query, values, binary=True).fetchall()


def _within(lines: Iterable[Line], most_bytes: int | None = None) -> Iterator[Line]:
    room = most_bytes or paging.PAGE_BYTES
    for line in lines:
        yield line
        if (room := room - len(line.envelope)) <= 0:
            return

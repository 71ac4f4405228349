"""The two changes that stored events undergo: moving into a pack, and losing a value.

Neither changes a leaf, and each checks that before it writes.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from domain.audit.findings import Unverified
from domain.audit.merkle import HASH_SIZE, leaf_hash
from projections.compression import compress_each, compress_pack, expand_each, is_compressed
from projections.event_streams import Stored, stream_key
from projections.events import TILE, Line, lines_at, missing, unpacked
from projections.paging import up_to_bytes
from projections.tables import Connection, Row

PACKS_LOCK = int.from_bytes(b"flowpack")
PACK_BYTES = 512 * 1024  # of lines; reading one event expands them all
CHECK_SIZE = 2  # of each leaf. It proves nothing, but says which line of a pack was changed
PACKS_A_READ = 8

_PUT = """
    INSERT INTO event_packs (first, last, streams, topics, hashes, checks, content)
    VALUES (%(first)s, %(last)s, %(streams)s, %(topics)s, %(hashes)b, %(checks)b, %(content)b)
"""
_EXTEND = """
    UPDATE event_packs SET (last, streams, topics, hashes, checks, content)
        = (%(last)s, %(streams)s, %(topics)s, %(hashes)b, %(checks)b, %(content)b)
    WHERE last = %(was)s
"""


def last_packed(connection: Connection) -> int:
    [row] = connection.execute("SELECT coalesce(max(last), 0) AS last FROM event_packs")
    return int(row["last"])


def is_of_format_1(connection: Connection, position: int) -> bool:
    """Whether the event is still a row that is not compressed."""
    query = "SELECT substr(state, 1, 4) AS start FROM events WHERE notification_id = %s"
    row = connection.execute(query, [position], binary=True).fetchone()
    return row is not None and not is_compressed(row["start"])


def pack(connection: Connection, last: int) -> int:
    """Move the next events into a pack, in one transaction. Returns how many there were."""
    with _changing(connection):
        if not (events := _next_to_pack(connection, last)):
            return 0
        was, last = events[0].position - 1, events[-1].position
        earlier, checks = _unfilled(connection, was)
        query = """SELECT string_agg(substr(hashes, 1, %s), '' ORDER BY notification_id) AS checks,
                       (SELECT hashes FROM events WHERE notification_id = %s)
                   FROM events WHERE notification_id <= %s AND notification_id > %s"""
        [row] = connection.execute(query, [CHECK_SIZE, last, last, was], binary=True)
        row |= _pack_of([*earlier, *events]) | {"checks": checks + row["checks"], "was": was}
        connection.execute(_EXTEND if earlier else _PUT, row)
        statement = "DELETE FROM events WHERE notification_id > %s AND notification_id <= %s"
        connection.execute(statement, [was, last])
    return len(events)


def rewrite(connection: Connection, envelopes: Mapping[int, bytes]) -> None:
    """Replace the lines at these positions with others that have the same leaves."""
    with _changing(connection):
        changed = {}
        for position, old in lines_at(connection, envelopes):
            if (new := envelopes[position]) == old:
                continue
            if b"\n" in new or not _has_leaf(new, leaf_hash(old)):
                raise Unverified(f"This would alter the event at position {position}.", position)
            changed[position] = new
        packed = last_packed(connection)
        recent = [position for position in changed if position > packed]
        frames = compress_each([changed.pop(position) for position in recent])
        connection.cursor().executemany(
            "UPDATE events SET state = %b WHERE notification_id = %s",
            zip(frames, recent, strict=True),
        )
        while changed:
            [row] = _packs_after(connection, min(changed) - 1, limit=1)
            [(first, lines)] = unpacked([row])
            content = _content_of([changed.pop(n, line) for n, line in enumerate(lines, first)])
            statement = "UPDATE event_packs SET content = %b WHERE last = %s"
            connection.execute(statement, [content, row["last"]])


def rows_between(connection: Connection, after: int, last: int, limit: int) -> list[Row]:
    """For an audit: the next events, as rows of `events`. Of a packed one's `hashes` there may be
    only the first `width` bytes.
    """
    recent = list(_recent_rows(connection, after, last, limit))
    if recent and recent[0]["notification_id"] == after + 1:
        return recent
    packs = _packs_after(connection, after, PACKS_A_READ) if after < last else []
    rows = (row for each in packs for row in _rows_in(each))
    if not (packed := [row for row in rows if after < row["notification_id"] <= last]):
        return recent
    follows = recent and recent[0]["notification_id"] == packed[-1]["notification_id"] + 1
    return packed + recent if follows else packed


def count_not_after(connection: Connection, position: int) -> int:
    """Of stored events. Rows with no position count too."""
    query = """SELECT coalesce(sum(coalesce(least(last, %(position)s) - first, 0) + 1), 0) AS count
               FROM event_frames WHERE (first > %(position)s) IS NOT TRUE"""
    [row] = connection.execute(query, {"position": position})
    return int(row["count"])


@contextmanager
def _changing(connection: Connection) -> Iterator[None]:
    """One at a time, or a pack could be made of a line that is being erased."""
    with connection.transaction():
        connection.execute(
            f"SELECT pg_advisory_xact_lock({PACKS_LOCK}); SET LOCAL flowledger.rewriting = on"
        )
        yield
        connection.execute("SET LOCAL flowledger.rewriting = off")


def _next_to_pack(connection: Connection, last: int) -> list[Stored]:
    """The oldest rows up to a position, as far as one pack holds them."""
    after = last_packed(connection)
    events: list[Stored] = []
    room = PACK_BYTES
    for row in _recent_rows(connection, after, min(last, after - after % TILE + TILE), TILE):
        event = _checked(row, after + len(events) + 1)
        events.append(event)
        if (room := room - len(event.state)) <= 0:
            break
    return events


def _recent_rows(connection: Connection, after: int, last: int, limit: int) -> Iterator[Row]:
    rows = """SELECT * FROM events WHERE notification_id > %s AND notification_id <= %s
              ORDER BY notification_id LIMIT %s"""
    query = up_to_bytes(rows, "octet_length(state)", "notification_id")
    found = connection.execute(query, [after, last, limit], binary=True).fetchall()
    for row, state in zip(found, expand_each(row["state"] for row in found), strict=True):
        yield row | {"state": state, "width": None}


def _checked(row: Row, position: int) -> Stored:
    """Packing a row that was changed would destroy the evidence."""
    if row["notification_id"] != position:
        raise missing(position)
    if _has_leaf(row["state"], row["hashes"]):
        event = Stored.of(Line(position, row["state"]))
        if event[1:4] == (row["originator_id"], row["originator_version"], row["topic"]):
            return event
    raise Unverified(
        f"The event at position {position} was changed. Run `flowledger audit verify`.", position
    )


def _has_leaf(envelope: bytes, hashes: bytes) -> bool:
    try:
        return leaf_hash(envelope) == hashes[:HASH_SIZE]
    except ValueError:
        return False


def _unfilled(connection: Connection, last: int) -> tuple[list[Stored], bytes]:
    """The events and checks of the pack that ends there, if it has room for more."""
    for row in _packs_after(connection, last - 1, limit=1) if last % TILE else ():
        events = _events_in(row)
        if sum(len(event.state) for event in events) < PACK_BYTES:
            return events, row["checks"]
    return [], b""


def _packs_after(connection: Connection, position: int, limit: int) -> list[Row]:
    query = "SELECT * FROM event_packs WHERE last > %s ORDER BY last LIMIT %s"
    return connection.execute(query, [position, limit], binary=True).fetchall()


def _events_in(pack: Row) -> list[Stored]:
    [(first, envelopes)] = unpacked([pack])
    try:
        events = [Stored.of(Line(*line)) for line in enumerate(envelopes, first)]
        if _index_of(events).items() <= pack.items():
            return events
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise Unverified(
        f"The pack of positions {first} to {pack['last']} does not hold the events that it lists.",
        first,
    )


def _rows_in(pack: Row) -> Iterator[Row]:
    for n, event in enumerate(_events_in(pack)):
        is_last = event.position == pack["last"]
        check = pack["checks"][n * CHECK_SIZE : (n + 1) * CHECK_SIZE]
        yield {
            "notification_id": event.position,
            "originator_id": event.subject,
            "originator_version": event.version,
            "topic": event.type,
            "state": event.state,
            "hashes": pack["hashes"] if is_last else check,
            "width": None if is_last else CHECK_SIZE,
        }


def _pack_of(events: Sequence[Stored]) -> Row:
    span = {"first": events[0].position, "last": events[-1].position}
    return span | _index_of(events) | {"content": _content_of([each.state for each in events])}


def _index_of(events: Sequence[Stored]) -> Row:
    return {
        "streams": sorted({stream_key(event.subject, event.version) for event in events}),
        "topics": sorted({event.type for event in events}),
    }


def _content_of(envelopes: Sequence[bytes]) -> bytes:
    """It is about to be the only copy, so it is read back first."""
    content = compress_pack(b"\n".join(envelopes))
    if next(expand_each([content])).split(b"\n") != envelopes:
        raise RuntimeError("A pack does not give back its events.")
    return content

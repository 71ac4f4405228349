"""Checking a live database against its own events, and those against what was signed."""

from collections.abc import Generator, Iterator
from itertools import zip_longest
from typing import Any

import orjson
import psycopg

from domain.audit.absences import Absences
from domain.audit.checkpoints import Checkpoint, VerifierKey, opened
from domain.audit.findings import Unverified, blaming
from domain.audit.walk import Walk
from infra.audit.contents import referred_to, require_intact
from infra.audit.notary import Notary, checkpoints_after
from infra.ledger.application import Ledger
from infra.ledger.rebuild import CHUNK, SHADOW_SCHEMA, Replay
from infra.ledger.schema import REBUILD_LOCK, VIEWS_SCHEMA
from projections.events import last_position
from projections.packed import SEPARATOR, Packed
from projections.packs import count_not_after, rows_between
from projections.paging import Where
from projections.sorted_maps import SortedMap
from projections.tables import PROJECTIONS, Connection, Projection, Row, Table

ROWS_A_PACKING = 20_000

Report = dict[str, Any]

# The columns by which events are found, and the attributes that they repeat.
_INDEXED = {"originator_id": "subject", "originator_version": "streamversion", "topic": "type"}


def inspect(ledger: Ledger, notary: Notary, read_models: bool) -> Generator[Report, None, None]:
    """Reports of progress, then a verdict. It may be advanced from any thread."""
    with ledger.datastore.connect() as connection:
        steps = _inspect(ledger, connection, notary, read_models)
        while True:
            with ledger.datastore.bound_to(connection):
                try:
                    report = next(steps)
                except Unverified as fault:
                    report = {"verified": False, "problem": str(fault), "position": fault.position}
            yield report
            if "verified" in report:
                return


def _inspect(
    ledger: Ledger, connection: Connection, notary: Notary, read_models: bool
) -> Iterator[Report]:
    # Checkpoints are read before the events that they cover, so those must all be there.
    kept, walk, absences = notary.kept(), Walk(), Absences()
    [newest] = connection.execute("SELECT coalesce(max(size), 0) AS size FROM checkpoints")
    size, signed = last_position(connection), _checkpoints(connection, newest["size"], kept)
    due = next(signed, None)
    while rows := rows_between(connection, walk.tree.size, size, CHUNK):
        for row in rows:
            _check_event(walk, row)
            while due and due.size == walk.tree.size:
                walk.reach(due)
                due = next(signed, None)
        require_intact(connection, referred_to(row["state"] for row in rows), absences)
        for row in rows:
            absences.see(row["notification_id"], row["state"])
        yield {"stage": "events", "done": walk.tree.size, "total": size}
        if walk.tree.size == size and absences.unexcused():
            size = last_position(connection)  # an erasure may have overtaken the check
    if due:
        walk.reach(due)
    counts = absences.require_excused()
    _require_no_strays(connection, size)
    if read_models:
        yield from _check_read_models(ledger, connection, size)
    tables = len(PROJECTIONS) if read_models else 0
    yield {"verified": True, "events": size, **counts, "read_models": tables}


def _checkpoints(
    connection: Connection, last: int, kept: Checkpoint | None
) -> Iterator[Checkpoint]:
    size = -1
    while size < last and (page := checkpoints_after(connection, size, CHUNK)):
        for size, note, key in page:
            if size > last:
                break
            with blaming(f"The stored checkpoint of {size} events"):
                checkpoint = opened(note, [VerifierKey.parse(key)])
            if kept and kept.size <= size:
                yield kept
                kept = None
            yield checkpoint
    if kept:
        yield kept


def _check_event(walk: Walk, row: Row) -> None:
    position = walk.tree.size + 1
    if row["notification_id"] != position:
        raise Unverified(f"The event at position {position} is missing.", position)
    walk.step(row["state"], row["hashes"], row["width"])
    try:
        event = orjson.loads(row["state"])
    except orjson.JSONDecodeError:
        raise Unverified(f"Position {position} does not hold an event.", position) from None
    for column, attribute in _INDEXED.items():
        if row[column] != event.get(attribute):
            raise Unverified(
                f"At position {position}, the column {column} says {row[column]!r}, but the event "
                f"says {event.get(attribute)!r}.",
                position,
            )


def _require_no_strays(connection: Connection, size: int) -> None:
    if strays := count_not_after(connection, size) - size:
        raise Unverified(
            f"{strays} rows were inserted among the events with no position of their own."
        )


def _check_read_models(ledger: Ledger, connection: Connection, size: int) -> Iterator[Report]:
    """Rebuild them beside the live ones, then catch up and compare within one snapshot."""
    connection.execute("SET lock_timeout = 0; SET enable_seqscan = off")
    connection.execute("SELECT pg_advisory_lock(%s)", [REBUILD_LOCK])
    replay = Replay(ledger, connection, PROJECTIONS)
    try:
        while replay.advance() == CHUNK:
            yield {"stage": "read models", "done": min(size, replay.position), "total": size}
        with connection.transaction():
            connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            replay.catch_up()
            connection.execute("SET LOCAL enable_seqscan = on")
            faults = [fault for table in PROJECTIONS if (fault := _disagreement(connection, table))]
    finally:
        if not connection.closed:
            connection.execute(f"DROP SCHEMA {SHADOW_SCHEMA} CASCADE")
    if faults:
        raise Unverified("\n".join([*faults, "`flowledger rebuild` makes the read models anew."]))


def _disagreement(connection: Connection, table: Projection) -> str | None:
    try:
        with connection.transaction():
            packed = table.packed and _in_packed_rows(connection, table.packed)
            return packed or _in_rows(connection, table)
    except psycopg.ProgrammingError as error:
        return f"The read model {table.name} cannot be read: {error.diag.message_primary}."


def _in_packed_rows(connection: Connection, packed: Packed) -> str | None:
    """The rebuilt rows that the live table lacks are packed too. Then the entries must agree."""
    table, (key, *_) = packed.table, packed.table.key
    same = " AND ".join(f"live.{column} = {table.name}.{column}" for column in table.key)
    absent = Where().add(f"NOT EXISTS (SELECT FROM {VIEWS_SCHEMA}.{table.name} live WHERE {same})")
    onward = absent
    while rows := packed.pack(connection, onward, ROWS_A_PACKING):
        onward = absent.copy().add(f"{key} >= %s", rows[-1][key])
    tables = [f"{schema}.{packed.name}" for schema in (VIEWS_SCHEMA, SHADOW_SCHEMA)]
    query = " UNION ".join(f"SELECT map FROM {each}" for each in tables) + " ORDER BY 1"
    for row in connection.execute(query).fetchall():
        name = row["map"]
        try:
            if not name.isidentifier():  # it goes into SQL
                raise ValueError("there should be no such map")
            pairs = zip_longest(*(SortedMap(each, name).checked(connection) for each in tables))
            if pair := next((pair for pair in pairs if pair[0] != pair[1]), None):
                at = min(filter(None, pair))[0].replace(SEPARATOR, " ")
                raise ValueError(f"the entry {at} is missing, or disagrees with the events")
        except ValueError as error:
            return f"In the read model {packed.name}, by {name}, {error}."
    return None


def _in_rows(connection: Connection, table: Table) -> str | None:
    key = ", ".join(table.key)
    query = f"""
        SELECT {key}, to_jsonb(live) AS live, to_jsonb(rebuilt) AS rebuilt
        FROM {VIEWS_SCHEMA}.{table.name} live FULL JOIN {SHADOW_SCHEMA}.{table.name} rebuilt
        USING ({key}) WHERE to_jsonb(live) IS DISTINCT FROM to_jsonb(rebuilt)
        ORDER BY {key} LIMIT 1
    """
    if (row := connection.execute(query).fetchone()) is None:
        return None
    live, rebuilt = row.pop("live"), row.pop("rebuilt")
    if live and rebuilt:
        columns = [column for column in live | rebuilt if live.get(column) != rebuilt.get(column)]
        fault = f"disagrees with the events in {', '.join(columns)}"
    else:
        fault = "has no events behind it" if live else "is missing"
    which = ", ".join(f"{column} = {value}" for column, value in row.items())
    return f"In the read model {table.name}, the row with {which} {fault}."

"""One pass of archiving: logs are compressed, events packed, and the room that they took freed.

Each step is a short transaction that leaves all whole, and none takes the writer's lock. So a pass
may stop anywhere, and two may run at once.
"""

from bisect import bisect_left
from collections.abc import Generator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta

import psycopg

from domain.kernel.model import Model
from infra.ledger import envelope
from infra.ledger.application import Ledger
from infra.ledger.compaction import ALL_PACKED, Compaction, Postponed
from projections.event_streams import events_between
from projections.events import TILE, lines_at, missing
from projections.log_chunks import compress_logs
from projections.packed_logs import pack_logs
from projections.packs import is_of_format_1, last_packed, pack
from projections.tables import Connection
from projections.timelines import ENDS, attempt_ends

ROW_BYTES = 1000  # generously, of a recent event with its indexes
MOST_ROWS_TO_MOVE = 20_000
LONGEST_MOVE = "120ms"  # commands wait for it


class Archived(Model):
    done: int
    total: int
    """How many events the pass has to pack."""
    finished: bool = False


def archive(
    ledger: Ledger, head: int, now: datetime, older_than: timedelta
) -> Generator[Archived, None, None]:
    """It may be advanced from any thread. `head` is a position that a server is known to have
    committed: what follows may be foreign rows, which must stay removable.
    """
    with ledger.datastore.connect() as connection:
        start = packed = last_packed(connection)
        last = _last_due(connection, range(start + 1, head), now - older_than, now)
        while packed < last:
            yield (progress := Archived(done=packed - start, total=last - start))
            end = min(last, packed - packed % TILE + TILE)
            ends = attempt_ends(events_between(connection, packed, end, ENDS))
            pack_logs(connection, ends)
            while ends and compress_logs(connection, {log: e.time for log, e in ends.items()}):
                yield progress
            pack(connection, end)
            before, packed = packed, last_packed(connection)  # another server may be further
            if packed == before:
                raise missing(packed + 1)
        done, tables = Archived(done=last - start, total=last - start), ["events", "log_chunks"]
        with suppress(Postponed):  # a rebuild packs the read models itself
            yield from (done for _ in (Compaction(connection).through(packed) if packed else ()))
            tables += (each.table.name for each in ALL_PACKED)
        if last > start:
            yield done
            _free_room(connection, tables)
        yield done.replace(finished=True)


def _last_due(connection: Connection, positions: range, before: datetime, now: datetime) -> int:
    """Format 1's events are due at any age, since packing is what makes them small. So are those
    of a clock that leapt ahead, or they would hold up all that follow.
    """

    def is_recent(position: int) -> bool:
        [line] = lines_at(connection, [position])
        time = envelope.decode(line.envelope).time
        return before < time < now + timedelta(days=1) and not is_of_format_1(connection, position)

    return positions.start - 1 + bisect_left(positions, True, key=is_recent)


def _free_room(connection: Connection, tables: Sequence[str]) -> None:
    """For new rows to use. If next to none is left, it goes back to the file system."""
    connection.execute("SET lock_timeout = 0")
    connection.execute(f"VACUUM (TRUNCATE false) {', '.join(tables)}, event_packs, packed_logs")
    connection.execute(f"SET enable_sort = off; SET statement_timeout = '{LONGEST_MOVE}'")
    for name in tables:
        query = f"""SELECT reltuples AS rows, pg_total_relation_size(oid) AS bytes
                    FROM pg_class WHERE oid = '{name}'::regclass"""
        with suppress(psycopg.errors.QueryCanceled):
            [table] = connection.execute(query)
            rows = table["rows"]
            if rows <= MOST_ROWS_TO_MOVE and table["bytes"] > 4 * ROW_BYTES * (rows + TILE):
                # Unlike VACUUM FULL, this reads only the pages that still hold rows.
                connection.execute(f"CLUSTER {name} USING {name}_pkey")

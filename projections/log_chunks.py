"""How attempts' logs are stored: a row for each chunk that was sent, until they are archived.

Then neighbours share a compressed row. It keeps their `sizes`, since an export shows where each
chunk ended. A short log moves to `packed_logs` instead.
"""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from projections.compression import compress, expand_each
from projections.packed_logs import LONGEST, Log, as_records, packed_logs
from projections.paging import up_to_bytes
from projections.tables import Connection, Row

ROWS_A_READ = 64
BYTES_A_READ = 128 * 1024
ROWS_A_COMPRESSION = 1000
SIZES_BYTES = 24  # of an array with one number


class Chunk(NamedTuple):
    start: int
    content: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.content)


def chunks_in(row: Row) -> list[Chunk]:
    if row["sizes"] is None:
        return [Chunk(row["start"], row["content"])]
    [content] = expand_each([row["content"]])
    starts = [0, *accumulate(row["sizes"][:-1])]
    ends = [*starts[1:], None]
    return [Chunk(row["start"] + a, content[a:b]) for a, b in zip(starts, ends, strict=True)]


def packed_chunks(connection: Connection, logs: Collection[Log]) -> dict[Log, list[Chunk]]:
    """Of those that are packed and have no row: an audit and a reader must see the same."""
    if not (found := packed_logs(connection, logs)):
        return {}
    query = """SELECT * FROM json_to_recordset(%s::json) AS log(instance text, attempt integer)
               WHERE EXISTS (SELECT FROM log_chunks
                             WHERE instance = log.instance AND attempt = log.attempt OFFSET 0)"""
    for row in connection.execute(query, [as_records(found)]):
        del found[row["instance"], row["attempt"]]
    return {
        log: list(map(Chunk, accumulate(map(len, chunks), initial=0), chunks))
        for log, chunks in found.items()
    }


def chunks_from(connection: Connection, instance: str, attempt: int, offset: int) -> list[Chunk]:
    """The next few that end after a byte offset."""
    size = "coalesce((SELECT sum(size) FROM unnest(sizes) size), octet_length(content))"
    rows = f"""
        WITH chunk AS NOT MATERIALIZED (
            SELECT * FROM log_chunks WHERE instance = %(instance)s AND attempt = %(attempt)s
        )
        SELECT start, content, sizes, {size} AS size FROM chunk
        WHERE start >= coalesce((SELECT max(start) FROM chunk WHERE start <= %(offset)s), 0)
        AND start + {size} > %(offset)s ORDER BY start LIMIT {ROWS_A_READ}
    """
    values = {"instance": instance, "attempt": attempt, "offset": offset}
    query = up_to_bytes(rows, "size", "start", BYTES_A_READ)
    found = connection.execute(query, values, binary=True)
    chunks = [chunk for row in found for chunk in chunks_in(row)]
    if not chunks and offset < LONGEST:
        chunks = packed_chunks(connection, [(instance, attempt)]).get((instance, attempt), [])
    return [chunk for chunk in chunks if chunk.end > offset]


def chunks_of(connection: Connection, instance: str, attempt: int) -> Iterator[bytes]:
    """All that is stored of a log."""
    offset = 0
    while chunks := chunks_from(connection, instance, attempt, offset):
        yield from (chunk.content for chunk in chunks)
        offset = chunks[-1].end


def compress_logs(connection: Connection, ended: Mapping[Log, datetime]) -> bool:
    """Some of their chunks, in one transaction. False if none was left."""
    rows = f"""
        SELECT instance, attempt, chunk.* FROM json_to_recordset(%s::json)
        AS log(instance text, attempt integer), LATERAL (
            SELECT start, content FROM log_chunks WHERE ended_at IS NULL
            AND instance = log.instance AND attempt = log.attempt ORDER BY start FOR UPDATE
        ) chunk LIMIT {ROWS_A_COMPRESSION}
    """
    logs = as_records(ended)
    query = up_to_bytes(rows, "octet_length(content)", "instance, attempt, start")
    # The first row is changed in place, so that a deletion that is under way still finds it.
    statement = """
        WITH first AS (
            UPDATE log_chunks SET content = %(content)b, sizes = %(sizes)s, ended_at = %(ended)s
            WHERE instance = %(instance)s AND attempt = %(attempt)s AND start = %(start)s
        )
        DELETE FROM log_chunks WHERE instance = %(instance)s AND attempt = %(attempt)s
        AND start = ANY(%(others)s::bigint[])
    """
    with connection.transaction():
        merged = [
            {
                **run[0],
                **_stored([row["content"] for row in run]),
                "ended": ended[run[0]["instance"], run[0]["attempt"]],
                "others": [row["start"] for row in run[1:]],
            }
            for run in _runs(connection.execute(query, [logs], binary=True).fetchall())
        ]
        connection.cursor().executemany(statement, merged)
    return bool(merged)


def _stored(chunks: list[bytes]) -> Row:
    """A line or two would only grow."""
    frame = compress(b"".join(chunks))
    if len(chunks) == 1 and len(frame) + SIZES_BYTES >= len(chunks[0]):
        return {"content": chunks[0], "sizes": None}
    return {"content": frame, "sizes": list(map(len, chunks))}


def _runs(rows: list[Row]) -> list[list[Row]]:
    """Chunks that follow each other without a hole, up to what is read at once."""
    runs: list[list[Row]] = []
    follower = None
    for row in rows:
        place = (row["instance"], row["attempt"], row["start"])
        if place != follower or row["start"] - runs[-1][0]["start"] >= BYTES_A_READ:
            runs.append([])
        runs[-1].append(row)
        follower = (*place[:2], row["start"] + len(row["content"]))
    return runs

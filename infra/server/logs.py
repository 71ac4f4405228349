"""What attempts print. It is stored in the database, outside the ledger, which keeps its hash."""

from datetime import datetime

from infra.ledger.reading import Reads
from projections.paging import up_to_bytes
from projections.tables import Connection
from projections.timelines import ended_before, running_attempt

CHUNKS_A_READ = 64
BYTES_A_READ = 128 * 1024
LOGS_A_DELETION = 200


async def store_chunk(reads: Reads, instance: str, attempt: int, start: int, chunk: bytes) -> None:
    """It is safe to repeat. Only a running attempt stores anything: an ended one's hash is in the
    ledger, and if its start was lost in a failover, the next one gets its number.
    """
    statement = f"""INSERT INTO log_chunks SELECT %s::text, %s, %s, %b
                    WHERE {running_attempt("%s")} = %s ON CONFLICT DO NOTHING"""
    values = (instance, attempt, start, chunk, instance, attempt)
    await reads.run(lambda connection: connection.execute(statement, values))


def logs_ended_before(
    connection: Connection, time: datetime, after: tuple[str, int] = ("", 0)
) -> list[tuple[str, int]]:
    query = f"""
        SELECT * FROM (
            SELECT DISTINCT instance, attempt FROM log_chunks
            WHERE (instance, attempt) > (%s, %s) ORDER BY 1, 2
        ) logs WHERE EXISTS ({ended_before("%s")} OFFSET 0) ORDER BY 1, 2 LIMIT %s
    """
    rows = connection.execute(query, [*after, time, LOGS_A_DELETION])
    return [(row["instance"], row["attempt"]) for row in rows]


def delete_logs(connection: Connection, logs: list[tuple[str, int]]) -> None:
    statement = "DELETE FROM log_chunks WHERE instance = %s AND attempt = %s"
    with connection.transaction():
        connection.cursor().executemany(statement, logs)


def is_pruned(connection: Connection, instance: str, attempt: int, before: datetime) -> bool:
    query = f"""
        SELECT 1 FROM (VALUES (%s::text, %s::integer)) a(instance, attempt),
        LATERAL ({ended_before("%s")}) ending WHERE data ->> 'log_size' IS DISTINCT FROM '0'
        AND NOT EXISTS (SELECT FROM log_chunks WHERE (instance, attempt) = (a.instance, a.attempt))
    """
    return bool(connection.execute(query, [instance, attempt, before]).fetchone())


def read_log(connection: Connection, instance: str, attempt: int, offset: int) -> bytes:
    """The next stretch from a byte offset on; empty at the present end, or at a failover's hole."""
    query = """
        WITH chunk AS NOT MATERIALIZED (
            SELECT * FROM log_chunks WHERE instance = %(instance)s AND attempt = %(attempt)s
        )
        SELECT start, content FROM chunk
        WHERE start >= (SELECT max(start) FROM chunk WHERE start <= %(offset)s)
        ORDER BY start LIMIT %(limit)s
    """
    values = {"instance": instance, "attempt": attempt, "offset": offset, "limit": CHUNKS_A_READ}
    query = up_to_bytes(query, "octet_length(content)", "start", BYTES_A_READ)
    pieces = []
    for row in connection.execute(query, values, binary=True):
        if row["start"] > offset:
            break
        pieces.append(row["content"][offset - row["start"] :])
        offset += len(pieces[-1])
    return b"".join(pieces)

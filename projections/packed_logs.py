"""Short logs, once they are archived. A row each would cost several times what they hold.

A log is either in `log_chunks` or here, whole, and never moves back. So a reader who asks that
table first misses none. An entry is the second at which the attempt ended, then the log's chunks.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import accumulate

import orjson

from projections.packed import SEPARATOR, key_of, prefix_of
from projections.sorted_maps import HIGHEST, SortedMap, Span
from projections.tables import Connection, Row
from projections.timelines import End

LONGEST = 1000  # bytes

Log = tuple[str, int]  # an instance and an attempt

_LOGS = SortedMap("packed_logs", "logs", is_scattered=True)


def pack_logs(connection: Connection, ends: Mapping[Log, End]) -> None:
    """Those that are short, whole and text. That of a continuous task has no size, so it stays."""
    sizes = {log: end.log_size for log, end in ends.items() if 0 < (end.log_size or 0) <= LONGEST}
    if not sizes:
        return
    query = """
        SELECT instance, attempt, chunk.* FROM json_to_recordset(%s::json)
        AS log(instance text, attempt integer), LATERAL (
            SELECT start, content, sizes FROM log_chunks
            WHERE instance = log.instance AND attempt = log.attempt ORDER BY start FOR UPDATE
        ) chunk ORDER BY instance, attempt, start
    """
    with connection.transaction():
        _lock(connection)
        found: dict[Log, list[Row]] = defaultdict(list)
        for row in connection.execute(query, [as_records(sizes)], binary=True):
            found[row["instance"], row["attempt"]].append(row)
        entries = {}
        for log, rows in found.items():
            starts = [0, *accumulate(len(row["content"]) for row in rows)]
            if starts == [*(row["start"] for row in rows if not row["sizes"]), sizes[log]]:
                with suppress(UnicodeDecodeError):
                    chunks = orjson.dumps([row["content"].decode() for row in rows]).decode()
                    entries[log] = f"{int(ends[log].time.timestamp())} {chunks}"
        _delete_rows(connection, entries)
        _LOGS.update(connection, {_key(log): entry for log, entry in entries.items()})


def packed_logs(connection: Connection, logs: Collection[Log]) -> dict[Log, list[bytes]]:
    """The chunks of those that are packed."""
    return {
        _log(key): [chunk.encode() for chunk in orjson.loads(entry.partition(" ")[2])]
        for key, entry in _LOGS.get(connection, list(map(_key, logs))).items()
    }


def packed_ended_by(
    connection: Connection, time: datetime, after: Log, last: Log | None
) -> Iterator[Log]:
    """In order, and to the second."""
    span = Span(prefix_of(_key(after)), _key(last) if last else HIGHEST)
    second = time.timestamp()
    for key, entry in _LOGS.scan(connection, span):
        if int(entry.partition(" ")[0]) <= second:
            yield _log(key)


def delete_logs(connection: Connection, logs: Collection[Log]) -> None:
    """Packed or not."""
    if not logs:
        return
    with connection.transaction():
        _lock(connection)
        _delete_rows(connection, logs)
        _LOGS.update(connection, dict.fromkeys(_LOGS.get(connection, list(map(_key, logs)))))


def as_records(logs: Collection[Log]) -> str:
    return orjson.dumps([{"instance": id, "attempt": n} for id, n in sorted(logs)]).decode()


def _delete_rows(connection: Connection, logs: Collection[Log]) -> None:
    statement = "DELETE FROM log_chunks WHERE instance = %s AND attempt = %s"
    connection.cursor().executemany(statement, sorted(logs))


def _lock(connection: Connection) -> None:
    connection.execute(f"SELECT pg_advisory_xact_lock('{_LOGS.table}'::regclass::integer, 0)")


def _key(log: Log) -> str:
    return key_of(log[0], f"{log[1]:010}")


def _log(key: str) -> Log:
    instance, _, attempt = key.partition(SEPARATOR)
    return instance, int(attempt)

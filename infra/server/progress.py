"""The last report of each continuous instance, and the bound on its log. Both stay out of the
ledger, so a task may report every second for years.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime

from psycopg.types.json import Jsonb

from commands.instances.dispatch import AttemptId
from domain.continuous.progress import Progress, as_of_now, read_report
from domain.continuous.supervisor import SUPERVISORS, Supervisor, supervisor_of
from domain.instances.instance import Instance
from domain.kernel.stored import load
from domain.reader import Reader
from projections.tables import Connection, Row

LOG_BYTES_KEPT = 8 * 2**20
_LEAST_CHUNK_BYTES = 1024  # a row costs more than its text


def store_reports(connection: Connection, reports: Mapping[AttemptId, str], now: datetime) -> None:
    statement = """
        INSERT INTO progress VALUES (%s, %s, %s, %s) ON CONFLICT (instance) DO UPDATE
        SET attempt = excluded.attempt, reported_at = excluded.reported_at, report = excluded.report
    """
    rows = [(*attempt, now, Jsonb(read_report(reports[attempt]))) for attempt in sorted(reports)]
    connection.cursor().executemany(statement, rows)


def delete_reports(connection: Connection, instances: list[str]) -> None:
    connection.execute("DELETE FROM progress WHERE instance = ANY(%s)", [instances])


def progress_of(connection: Connection, reader: Reader, instance: Instance) -> Progress:
    supervisor, last = supervisor_of(reader, instance.task_id), _last(connection, instance.id)
    is_current = supervisor and not supervisor.ended and supervisor.instance == instance.id
    return as_of_now(reader, supervisor, last) if supervisor and is_current else last


def supervised(connection: Connection, reader: Reader) -> Iterator[tuple[Supervisor, Progress]]:
    for supervisor in reader.load_all(Supervisor, reader.scan(SUPERVISORS)):
        yield supervisor, as_of_now(reader, supervisor, _last(connection, supervisor.instance))


def last_report(connection: Connection, instance: str) -> Row | None:
    query = "SELECT attempt, reported_at, report FROM progress WHERE instance = %s"
    return connection.execute(query, [instance]).fetchone()


def _last(connection: Connection, instance: str) -> Progress:
    row = last_report(connection, instance)
    return load(Progress, row.pop("report") | row) if row else Progress()


def trim_log(connection: Connection, instance: str) -> None:
    """Keep the end of it, counted over all its attempts."""
    statement = """
        DELETE FROM log_chunks WHERE instance = %(instance)s AND (attempt, start) <= (
            SELECT attempt, start FROM (
                SELECT attempt, start, sum(room) OVER (ORDER BY attempt DESC, start DESC) AS later
                FROM log_chunks, LATERAL (
                    SELECT sum(greatest(size, %(least)s)) AS room
                    FROM unnest(coalesce(sizes, ARRAY[octet_length(content)])) size
                ) as_sent WHERE instance = %(instance)s
            ) chunks WHERE later > %(kept)s ORDER BY attempt DESC, start DESC LIMIT 1
        )
    """
    values = {"instance": instance, "least": _LEAST_CHUNK_BYTES, "kept": LOG_BYTES_KEPT}
    connection.execute(statement, values)


def first_kept(connection: Connection, instance: str, attempt: int) -> int:
    """The offset at which what is left of an attempt's log begins."""
    query = "SELECT min(start) FROM log_chunks WHERE instance = %s AND attempt = %s"
    [row] = connection.execute(query, [instance, attempt])
    return int(row["min"] or 0)

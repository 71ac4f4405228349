"""The heartbeats by which running attempts keep their leases."""

from collections.abc import Collection

from commands.instances.dispatch import AttemptId
from domain.instances.instance import RUNNING
from domain.instances.looks import LOOKOUTS
from projections.tables import Connection


def renew(connection: Connection, attempts: Collection[AttemptId]) -> None:
    statement = """
        INSERT INTO renewals AS r (instance, attempt)
        SELECT * FROM unnest(%s::text[], %s::integer[]) ORDER BY 1, 2
        ON CONFLICT (instance, attempt) DO UPDATE SET beats = r.beats + 1
    """
    connection.execute(statement, [[id for id, _ in attempts], [number for _, number in attempts]])


_LOOKS = f"SELECT key FROM index_entries WHERE name = '{LOOKOUTS.name}'"
_LOOKOUTS = f"SELECT DISTINCT key AS instance FROM ({_LOOKS}) looks"
_RUNNING = f"""(SELECT id AS instance, attempts AS attempt, worker FROM instances
                WHERE {RUNNING.name}_key = '') running"""


def attempts_by_worker(connection: Connection) -> dict[str, int]:
    """With waits and watches."""
    rows = connection.execute(f"""
        SELECT worker, count(*) FROM (SELECT worker FROM {_RUNNING} UNION ALL {_LOOKS}) held
        GROUP BY worker
    """)
    return {row["worker"]: row["count"] for row in rows}


def beats_of_running(connection: Connection) -> dict[AttemptId, int]:
    query = f"""SELECT instance, attempt, coalesce(beats, 0) AS beats
                FROM {_RUNNING} LEFT JOIN renewals USING (instance, attempt)"""
    return {(row["instance"], row["attempt"]): row["beats"] for row in connection.execute(query)}


def lookout_lease(worker: str) -> AttemptId:
    """A worker holds all its waits and watches by one lease, which is kept as an attempt 0."""
    return worker, 0


def beats_of_lookouts(connection: Connection) -> dict[AttemptId, int]:
    query = f"""SELECT instance, coalesce(beats, 0) AS beats
                FROM ({_LOOKOUTS}) workers LEFT JOIN renewals USING (instance)"""
    return {lookout_lease(row["instance"]): row["beats"] for row in connection.execute(query)}


def purge_ended(connection: Connection) -> None:
    connection.execute(f"DELETE FROM renewals WHERE attempt = 0 AND instance NOT IN ({_LOOKOUTS})")
    """The row of an instance that has ended may have been packed."""
    running = "SELECT FROM instances WHERE id = instance AND state = 'running'"
    connection.execute(f"DELETE FROM renewals WHERE NOT EXISTS ({running})")

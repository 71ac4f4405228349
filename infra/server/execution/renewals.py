"""The heartbeats by which running attempts keep their leases."""

from collections.abc import Collection

from commands.instances.dispatch import AttemptId
from domain.instances.instance import RUNNING
from projections.tables import Connection


def renew(connection: Connection, attempts: Collection[AttemptId]) -> None:
    statement = """
        INSERT INTO renewals AS r (instance, attempt)
        SELECT * FROM unnest(%s::text[], %s::integer[]) ORDER BY 1, 2
        ON CONFLICT (instance, attempt) DO UPDATE SET beats = r.beats + 1
    """
    connection.execute(statement, [[id for id, _ in attempts], [number for _, number in attempts]])


_RUNNING = f"""(SELECT id AS instance, attempts AS attempt, worker FROM instances
                WHERE {RUNNING.name}_key = '') running"""


def attempts_by_worker(connection: Connection) -> dict[str, int]:
    rows = connection.execute(f"SELECT worker, count(*) FROM {_RUNNING} GROUP BY worker")
    return {row["worker"]: row["count"] for row in rows}


def beats_of_running(connection: Connection) -> dict[AttemptId, int]:
    query = f"""SELECT instance, attempt, coalesce(beats, 0) AS beats
                FROM {_RUNNING} LEFT JOIN renewals USING (instance, attempt)"""
    return {(row["instance"], row["attempt"]): row["beats"] for row in connection.execute(query)}


def purge_ended(connection: Connection) -> None:
    connection.execute(
        "DELETE FROM renewals r USING instances i WHERE i.id = r.instance AND i.state <> 'running'"
    )

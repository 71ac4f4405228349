"""An attempt is held by a lease. Its worker renews it, and kills what it cannot renew.

A worker gives up sooner than a server does, so no second attempt starts beside a live first.
"""

from collections.abc import Collection
from typing import NamedTuple

from commands.instances.dispatch import AttemptId
from domain.instances.instance import RUNNING
from projections.tables import Connection


class Terms(NamedTuple):
    """All in seconds, as parts of the lease's length."""

    length: float

    @property
    def renew_every(self) -> float:
        return min(1.0, self.length / 6)

    @property
    def worker_gives_up_after(self) -> float:
        return self.length * 0.8


def renew(connection: Connection, attempts: Collection[AttemptId]) -> None:
    statement = """
        INSERT INTO renewals AS r (instance, attempt)
        SELECT * FROM unnest(%s::text[], %s::integer[]) ORDER BY 1, 2
        ON CONFLICT (instance, attempt) DO UPDATE SET beats = r.beats + 1
    """
    connection.execute(statement, [[id for id, _ in attempts], [number for _, number in attempts]])


def beats_of_running(connection: Connection) -> dict[AttemptId, int]:
    query = """
        SELECT i.id, (i.view ->> 'attempts')::integer AS attempt, coalesce(r.beats, 0) AS beats
        FROM index_entries e JOIN instances i ON i.id = e.value #>> '{}'
        LEFT JOIN renewals r ON (r.instance, r.attempt) = (i.id, (i.view ->> 'attempts')::integer)
        WHERE e.name = %s AND e.key = ''
    """
    rows = connection.execute(query, [RUNNING.name])
    return {(row["id"], row["attempt"]): row["beats"] for row in rows}


def purge_ended(connection: Connection) -> None:
    connection.execute(
        "DELETE FROM renewals r USING instances i WHERE i.id = r.instance AND i.state <> 'running'"
    )

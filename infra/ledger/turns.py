"""The turn to write: taken before deciding, or kept from the last commit and checked afterwards.

A server that is alone on its database decides first. One statement then takes the lock, checks
that nothing has moved, writes and commits, which saves two round trips of three.
"""

import time
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from domain.kernel.errors import Unavailable
from infra.ledger.schema import WRITER_LOCK
from projections.tables import Check, Connection

KEPT_SECONDS = 10.0


class Turn(NamedTuple):
    head: int
    revision: str
    clock: datetime
    taken_at: float

    @classmethod
    def take(cls, connection: Connection, versions: tuple[int, str]) -> "Turn":
        """Begins a transaction that holds the lock."""
        cursor = connection.execute(f"BEGIN; SELECT * FROM take_turn({WRITER_LOCK})")
        [found] = cursor.set_result(-1)
        if (found["schema_version"], found["views_version"]) != versions:
            connection.rollback()
            raise Unavailable("Another version of Flowledger has taken over this database.")
        return cls(found["head"], found["revision"], found["clock"].astimezone(UTC), time.time())

    @property
    def is_recent(self) -> bool:
        """Not for long, since this machine's clock stands in for the database's meanwhile."""
        return 0 <= time.time() - self.taken_at < KEPT_SECONDS

    @property
    def now(self) -> datetime:
        return self.clock + timedelta(seconds=time.time() - self.taken_at)

    def kept_at(self, head: int) -> Check:
        return Check(f"keep_turn({WRITER_LOCK}, %s::bigint, %s)", (head, self.revision))

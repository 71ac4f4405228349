"""A lease lets one server at a time run a reactor, and keeps that reactor's cursor.

No lease is given while the installation is isolated, as after a restore. That is the one rule by
which a copy sends nothing, and reads none of its original's messages. Nor is one held in an
outage, when what a reactor did could not be recorded.

Cursors are not projections: a rebuild leaves them alone, and so sends nothing again.
"""

import time
from contextlib import suppress

from domain.access.actors import SYSTEM
from domain.installation.installation import installation_of
from domain.kernel.errors import Unavailable
from infra.ledger.reading import Reads
from projections.tables import Connection

DURATION = 15.0
RENEW_EVERY = 5.0
NO_CURSOR = -1  # the `start` of a service that does not follow the ledger

# The database's clock decides, so the servers' own need not agree. A lease that ends too far ahead
# was taken while that clock was wrong.
_TAKE = """
    INSERT INTO leases AS l
    VALUES (%(name)s, %(holder)s, now() + %(seconds)s * interval '1s', %(start)s)
    ON CONFLICT (name) DO UPDATE SET holder = excluded.holder, expires_at = excluded.expires_at
    WHERE l.holder = excluded.holder OR l.expires_at <= now()
       OR l.expires_at > excluded.expires_at + %(seconds)s * interval '1s'
    RETURNING position
"""


class Lease:
    def __init__(self, reads: Reads, name: str, holder: str, start: int = 0) -> None:
        """`start` is the cursor's position if the lease has never been taken."""
        self._reads, self._watchdog = reads.urgent, reads.watchdog
        self._values = {"name": name, "holder": holder, "seconds": DURATION, "start": start}
        self._position: int | None = None
        self._checked_at = -RENEW_EVERY

    async def hold(self) -> int | None:
        """The cursor, or None while it is not ours. Call it every `RENEW_EVERY` at least.

        It asks the database no more often than that, so every pass can afford it.
        """
        if self._watchdog.outage:
            self._position, self._checked_at = None, -RENEW_EVERY
        elif (now := time.monotonic()) - self._checked_at >= RENEW_EVERY:
            if self._position is None and await self._is_isolated():
                return None
            row = await self._reads.run(lambda c: c.execute(_TAKE, self._values).fetchone())
            self._position, self._checked_at = row["position"] if row else None, now
        return self._position

    async def advance(self, position: int) -> None:
        """A holder that was paused past its lease finds here that it has lost it."""
        statement = """UPDATE leases SET position = %(position)s
                       WHERE name = %(name)s AND holder = %(holder)s"""
        values = {**self._values, "position": position}
        updated = await self._reads.run(lambda c: c.execute(statement, values).rowcount)
        self._position = position if updated else None

    async def release(self) -> None:
        """With the database away, it is left to expire."""
        statement = """UPDATE leases SET expires_at = now()
                       WHERE name = %(name)s AND holder = %(holder)s"""
        if self._position is not None:
            self._position = None
            with suppress(Unavailable):
                await self._reads.run(lambda c: c.execute(statement, self._values))

    async def _is_isolated(self) -> bool:
        return (await self._reads.with_reader(SYSTEM, installation_of)).isolated


def cursors(connection: Connection) -> dict[str, int]:
    rows = connection.execute("SELECT * FROM leases WHERE position <> %s", [NO_CURSOR])
    return {row["name"]: row["position"] for row in rows}

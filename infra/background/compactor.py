"""Keeping the read models small, a few hundred events behind the writer."""

import asyncio

from infra.background.service import Service
from infra.ledger.compaction import EVENTS_LEFT, Compaction, Postponed
from infra.ledger.signals import ANY_EVENT
from infra.server.services import Services
from projections.events import last_position
from projections.tables import Connection

BETWEEN_PASSES = 0.5
WHILE_POSTPONED = 5.0


class Compactor(Service):
    """Every server runs one. They take turns, and find done what another has done."""

    topics = (ANY_EVENT,)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._reached = 0

    async def run_once(self) -> float | None:
        await asyncio.sleep(BETWEEN_PASSES)  # or each commit would bring a pass
        try:
            while await self.services.reads.run(self._step):
                pass
        except Postponed:
            return WHILE_POSTPONED
        return None

    def _step(self, connection: Connection) -> bool:
        last = last_position(connection) - EVENTS_LEFT
        if last < self._reached:  # as after a failover that lost events
            self._reached = 0
        if is_due := last - self._reached >= EVENTS_LEFT:
            self._reached = Compaction(connection).step(self._reached, last)
        return is_due

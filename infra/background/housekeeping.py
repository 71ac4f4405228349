"""Removing what has expired. Events never do."""

from infra.background.service import Service
from infra.ledger.receipts import purge_expired
from infra.server.execution.renewals import purge_ended

INTERVAL = 3600.0


class Housekeeping(Service):
    async def run_once(self) -> float:
        await self.services.reads.run(
            lambda connection: purge_expired(connection, self.services.reads.now())
        )
        await self.services.reads.run(purge_ended)
        return INTERVAL

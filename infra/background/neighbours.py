"""Noticing what other servers on the same database have appended."""

from infra.background.service import Service

INTERVAL = 0.1


class Neighbours(Service):
    @property
    def is_wanted(self) -> bool:
        return self.services.settings.database_url is not None

    async def run_once(self) -> float:
        head = await self.services.reads.run(lambda _: self.services.reads.ledger.head())
        if head > self.services.signals.head:
            self.services.signals.publish(head, topics=None)
        return INTERVAL

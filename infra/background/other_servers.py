"""Noticing what other servers on the same database have appended."""

from infra.background.service import Service

INTERVAL = 0.1


class OtherServers(Service):
    @property
    def is_wanted(self) -> bool:
        return self.services.settings.database_url is not None

    async def run_once(self) -> float:
        reads, signals = self.services.reads, self.services.signals
        watchdog, known = reads.watchdog, signals.head
        head = await reads.run(lambda _: reads.ledger.head())
        watchdog.highest_head = max(watchdog.highest_head, head)
        # If it has shrunk, whoever wakes and sends a command has the writer look into it.
        if head > signals.head or (head < known and not watchdog.outage):
            signals.publish(head, topics=None)
        return INTERVAL

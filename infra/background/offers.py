"""Telling Celery's workers that there is work: each group's queue is kept stocked with tickets."""

import asyncio
from functools import partial
from itertools import chain, islice

from commands.instances.dispatch import has_delegating, queue_keys, start_delegating
from domain.access.actors import SCHEDULER, WORKER
from domain.installation.installation import INSTALLATION, is_paused
from domain.instances.instance import QUEUE
from domain.instances.looks import UNCLAIMED
from domain.reader import Reader
from infra.background.service import Service
from infra.ledger.batch import Command
from infra.server.leases import RENEW_EVERY, Lease
from infra.server.services import Services
from infra.worker.remote.broker import Publisher

MOST_TICKETS_A_GROUP = 32
RESTOCK_SECONDS = 1.0
SHORTEST_PAUSE = 0.02


class Offers(Service):
    """It remembers nothing, so work whose ticket was lost is simply offered again."""

    topics = (QUEUE.name, UNCLAIMED.name, INSTALLATION)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        url = services.settings.celery_broker_url
        self._publisher = Publisher(url, services.passes.new_ticket) if url else None
        self._lease = Lease(services.reads, "celery", services.server_name)

    @property
    def is_wanted(self) -> bool:
        return self._publisher is not None

    async def run_once(self) -> float:
        if self._publisher is None or await self._lease.hold() is None:
            return RENEW_EVERY
        reads = self.services.reads.urgent
        if not (wanted := await reads.with_reader(SCHEDULER, _queued)):
            return RENEW_EVERY
        # Approvals and `workflow` tasks need no worker, and a busy one takes no ticket.
        if "" in wanted and await reads.with_reader(SCHEDULER, has_delegating):
            start = partial(start_delegating, worker=self.services.server_name)
            await self.services.bus.submit(Command(WORKER, start))
        await asyncio.to_thread(self._publisher.stock, wanted)
        await asyncio.sleep(SHORTEST_PAUSE)  # busy workers claim without tickets anyway
        return RESTOCK_SECONDS

    async def stop(self) -> None:
        await self._lease.release()


def _queued(reader: Reader) -> dict[str, int]:
    groups = [] if is_paused(reader) else queue_keys(reader)
    reader.prefetch(QUEUE, groups)
    reader.prefetch(UNCLAIMED, groups)
    queued = {g: chain(reader.scan(QUEUE, g), reader.scan(UNCLAIMED, g)) for g in groups}
    counts = {group: len([*islice(queued[group], MOST_TICKETS_A_GROUP)]) for group in groups}
    return {group: count for group, count in counts.items() if count}

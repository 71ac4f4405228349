"""Keeping one delivery going for each webhook, so that a slow one holds up no other."""

import asyncio

from commands.subscribers.webhooks import all_webhooks
from domain.access.actors import SYSTEM
from domain.subscribers.webhook import WEBHOOKS
from infra.background.service import Service
from infra.reactors.subscribers.delivery import Delivery
from infra.server.services import Services


class Webhooks(Service):
    topics = (WEBHOOKS.name,)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._deliveries: dict[str, Delivery] = {}

    async def run_once(self) -> None:
        wanted = {w.id: w for w in await self.services.reads.with_reader(SYSTEM, all_webhooks)}
        for id in self._deliveries.keys() - wanted.keys():
            await self._deliveries.pop(id).end()
        for id in wanted.keys() - self._deliveries.keys():
            self._deliveries[id] = Delivery(self.services, wanted[id])

    async def stop(self) -> None:
        stopping = (delivery.stop() for delivery in self._deliveries.values())
        await asyncio.gather(*stopping, return_exceptions=True)

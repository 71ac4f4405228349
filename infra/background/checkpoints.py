"""Signing a checkpoint every few seconds while the ledger grows."""

import asyncio
import logging

from domain.audit.findings import Unverified
from infra.audit.notary import Notary
from infra.background.service import Service
from infra.ledger.signals import ANY_EVENT
from infra.server.services import Services

log = logging.getLogger(__name__)

INTERVAL = 2.0
CHECKPOINT_SIGNED = "checkpoint_signed"  # a topic, for whoever publishes them


class Checkpoints(Service):
    topics = (ANY_EVENT,)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._notary = Notary(services.reads.ledger, services.folder)
        self._complaint: str | None = None

    async def run_once(self) -> None:
        await asyncio.sleep(INTERVAL)
        try:
            await self.services.reads.run(self._notary.sign)
        except Unverified as fault:
            if type(fault).__name__ != self._complaint:
                log.error("No checkpoint is being signed. %s", fault)
            self._complaint = type(fault).__name__
        else:
            self._complaint = None
            self.services.signals.publish(0, [CHECKPOINT_SIGNED])

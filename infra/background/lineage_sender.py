"""Sending each attempt's tables to an OpenLineage server: in order, and at least once."""

import asyncio
import logging
from functools import partial
from http.client import HTTPException

import orjson

from domain.access.actors import SYSTEM
from domain.subscribers.selection import Published, Selection
from infra.background.service import Service
from infra.ledger.signals import ANY_EVENT
from infra.reactors.lineage.collector import Collector
from infra.reactors.lineage.events import EVENT_TYPES, run_event
from infra.server.leases import RENEW_EVERY
from infra.server.services import Services
from infra.server.subscriptions import Subscription

log = logging.getLogger(__name__)

GATHER = 0.2
FIRST_PAUSE = 0.25
_NEVER_ACCEPTED = (400, 413, 422)
_ATTEMPTS = Selection(types=frozenset(EVENT_TYPES))


class LineageSender(Service):
    topics = (ANY_EVENT,)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._collector = Collector()
        self._attempts = Subscription(services, "openlineage", _ATTEMPTS, services.signals.head)
        self._pause = 0.0

    @property
    def is_wanted(self) -> bool:
        return self._collector.url is not None

    async def run_once(self) -> float:
        await asyncio.sleep(self._pause or GATHER)
        return 0 if await self._attempts.pass_each(self._is_done_with) else RENEW_EVERY

    async def stop(self) -> None:
        await self._attempts.lease.release()

    async def _is_done_with(self, event: Published) -> bool:
        build = partial(run_event, envelope=event.envelope)
        if (found := await self.services.reads.with_reader(SYSTEM, build)) is None:
            return True
        try:
            status = await asyncio.to_thread(self._collector.post, orjson.dumps(found))
        except (OSError, HTTPException) as error:
            return self._held_up(type(error).__name__)
        if status in _NEVER_ACCEPTED:
            log.error("OpenLineage refused the event at %d with %d.", event.position, status)
        elif not 200 <= status < 300:
            return self._held_up(f"it answered {status}")
        self._pause = 0
        return True

    def _held_up(self, why: str) -> bool:
        if not self._pause:
            log.warning("OpenLineage events are held up: %s.", why)
        self._pause = min(self._pause * 2 or FIRST_PAUSE, RENEW_EVERY)
        return False

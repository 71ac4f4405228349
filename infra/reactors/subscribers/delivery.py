"""Bringing one webhook its events: in order, at least once, and never giving one up."""

import asyncio
import logging
import time
from functools import partial

from commands.subscribers.webhooks import note_trouble
from domain.access.actors import SYSTEM
from domain.kernel.errors import Conflict
from domain.subscribers.selection import Published, Selection, types_matching
from domain.subscribers.webhook import Webhook
from infra.ledger.batch import Command
from infra.ledger.signals import ANY_EVENT
from infra.reactors.subscribers.endpoint import Endpoint, Target
from infra.reactors.subscribers.threads import ClientThread
from infra.server.leases import RENEW_EVERY
from infra.server.services import Services
from infra.server.subscriptions import Subscription

log = logging.getLogger(__name__)

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 300.0
GATHER = 0.05  # so that a busy ledger costs it a few queries a second, not one a commit


class Delivery:
    def __init__(self, services: Services, webhook: Webhook) -> None:
        self._services, self._webhook = services, webhook
        projects = frozenset([webhook.of_project]) if webhook.of_project else None
        selection = Selection(projects, types_matching(webhook.types))
        self._subscription = Subscription(services, webhook.lease, selection, webhook.after)
        self._thread = ClientThread("webhook")
        self._endpoint: Endpoint | None = None
        self._pause = self._retry_at = 0.0
        self._trouble: str | None = "unknown"
        self._loop = asyncio.create_task(self._run())

    async def stop(self) -> None:
        self._loop.cancel()
        await asyncio.wait([self._loop])
        self._thread.end_with(self._endpoint.close if self._endpoint else lambda: None)
        await self._subscription.lease.release()

    async def end(self) -> None:
        """For good. A cursor that stayed would show as a lag that grows for ever."""
        await self.stop()
        statement, name = "DELETE FROM leases WHERE name = %s", self._webhook.lease
        await self._services.reads.run(lambda connection: connection.execute(statement, [name]))

    async def _run(self) -> None:
        with self._services.signals.watch(ANY_EVENT) as watch:
            while True:
                try:
                    if await self._is_caught_up():
                        await watch.wait(RENEW_EVERY)
                        await asyncio.sleep(GATHER)
                except Exception as error:
                    log.error("The webhook %s is held up: %s", self._webhook.name, error)
                    await asyncio.sleep(RENEW_EVERY)

    async def _is_caught_up(self) -> bool:
        if (rest := self._retry_at - time.monotonic()) > 0:
            await self._subscription.lease.hold()
            await asyncio.sleep(min(rest, RENEW_EVERY))
            return False
        return not await self._subscription.pass_each(self._delivers)

    async def _delivers(self, event: Published) -> bool:
        try:
            self._endpoint = self._endpoint or Endpoint(await self._target())
            trouble = await self._thread.run(partial(self._endpoint.post, event.envelope))
        except Conflict as refusal:
            trouble = str(refusal)
        self._pause = min(self._pause * 2 or FIRST_PAUSE, LONGEST_PAUSE) if trouble else 0
        self._retry_at = time.monotonic() + self._pause
        if trouble != self._trouble:
            if trouble:
                log.warning("The webhook %s is failing. %s", self._webhook.name, trouble)
            note = partial(note_trouble, id=self._webhook.id, problem=trouble)
            await self._services.bus.submit(Command(SYSTEM, note))
            self._trouble = trouble
        return trouble is None

    async def _target(self) -> Target:
        key = self._webhook.sealed
        sealed = await self._services.reads.with_reader(SYSTEM, lambda r: r.attachment(key))
        if sealed is None:  # as after a restore from an export
            raise Conflict("Its URL and secret are gone. Delete it, and create it again.")
        return Target.opened(self._services.vault, sealed)

"""Keeping a server's own agent supplied with the waits and watches that it has claimed."""

import asyncio
import time

from domain.access.actors import WORKER
from domain.instances.looks import LOOKOUTS
from domain.kernel.errors import Forbidden, Unavailable
from infra.background.service import Service
from infra.server.execution import attempts, looks
from infra.server.execution.renewals import beats_of_lookouts
from infra.server.services import Services
from infra.worker.protocol import MOST_STARTED_AT_ONCE, LeaseTerms

REST = 4
"""A roll call reads all that the worker holds, so a rest of this many times its length follows."""


class RollCalls(Service):
    topics = (LOOKOUTS.name,)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._is_first = True

    @property
    def is_wanted(self) -> bool:
        return self.services.settings.local_slots > 0

    async def run_once(self) -> float | None:
        services, name, began = self.services, self.services.server_name, time.monotonic()
        if self._is_first and not services.settings.lease:  # no other machine can be looking
            for worker, _ in await services.reads.run(beats_of_lookouts):
                if worker != name:
                    await looks.take_away(services, worker)
        self._is_first = False
        try:
            agent = services.agents.current
        except Unavailable:
            return 0.1
        pause = LeaseTerms(services.settings.lease_seconds).call_the_roll_every
        held = agent.looks  # a restarted agent gets a new set
        roll = await looks.call_the_roll(services, name, None, {*held})
        try:
            if roll.start:
                await attempts.require_isolation(services)
        except Forbidden as error:
            refused = [looks.refusal_of(job.id, error) for job in roll.start]
            await looks.take_in(services, name, None, refused)
            return pause
        if held is agent.looks and (roll.start or roll.drop):
            agent.send(roll)
            held.difference_update(roll.drop)
            held.update(job.id for job in roll.start)
        if len(roll.start) == MOST_STARTED_AT_ONCE:
            return 0
        await asyncio.sleep(min((time.monotonic() - began) * REST, pause))
        return pause if held or await self._holds_any() else None

    async def _holds_any(self) -> bool:
        """Such as a watch that cannot start until its source is set again."""
        name = self.services.server_name
        return bool(await self.services.reads.with_reader(WORKER, lambda r: r.find(LOOKOUTS, name)))

"""Publishing one project's events, to whichever topic it has at the time."""

import asyncio
from contextlib import suppress
from functools import partial

from commands.subscribers.topics import topics_of
from domain.access.actors import SYSTEM
from domain.subscribers.selection import Published, Selection
from infra.reactors.kafka.lanes import Lane
from infra.reactors.kafka.producer import Record
from infra.reactors.kafka.status import OF_A_PROJECT
from infra.server.leases import RENEW_EVERY
from infra.server.services import Services


class ProjectRelay:
    def __init__(self, services: Services, project: str, start: int) -> None:
        self.lane = Lane(services, OF_A_PROJECT + project, Selection(frozenset([project])), start)
        self.news = asyncio.Event()
        """Set by the shared relay, which reads every event. Without it, this looks now and then."""
        self._services, self._project = services, project
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        self._task.cancel()
        await self.lane.close()

    async def _run(self) -> None:
        relay_a_page = partial(self.lane.subscription.pass_page, self._publish)
        while True:
            self.news.clear()
            if not await self.lane.attempt(relay_a_page):
                with suppress(TimeoutError):
                    async with asyncio.timeout(RENEW_EVERY):
                        await self.news.wait()

    async def _publish(self, events: list[Published]) -> int:
        # Read after the events, so that none goes to a topic that its project had left by then.
        read = partial(topics_of, project=self._project)
        topic = (await self._services.reads.with_reader(SYSTEM, read)).events
        await self.lane.publish([Record.of(each, topic) for each in events])
        return len(events)

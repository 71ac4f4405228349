"""Publishing one project's events, to whichever topic it has at the time."""

import asyncio
from contextlib import suppress
from functools import partial

from commands.subscribers.topics import topics_of
from domain.access.actors import SYSTEM
from domain.subscribers.selection import Selection
from infra.reactors.kafka.lanes import Lane
from infra.reactors.kafka.producer import MOST_BYTES_A_PAGE, Record
from infra.reactors.kafka.status import OF_A_PROJECT
from infra.server.leases import RENEW_EVERY
from infra.server.services import Services
from projections.feed import published
from projections.tables import Connection


class ProjectRelay:
    def __init__(self, services: Services, project: str, start: int) -> None:
        self.lane = Lane(services, OF_A_PROJECT + project, start)
        self.news = asyncio.Event()
        """Set by the shared relay, which reads every event. Without it, this looks now and then."""
        self._services, self._project = services, project
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        self._task.cancel()
        await self.lane.close()

    async def _run(self) -> None:
        while True:
            self.news.clear()
            if not await self.lane.attempt(self._relay_a_page):
                with suppress(TimeoutError):
                    async with asyncio.timeout(RENEW_EVERY):
                        await self.news.wait()

    async def _relay_a_page(self) -> bool:
        after, head = await self.lane.lease.hold(), self._services.signals.head
        if after is None or after >= head:
            return False
        records, last = await self._services.reads.run(partial(self._page, after=after, until=head))
        await self.lane.publish(records)
        await self.lane.lease.advance(last)
        return last < head

    def _page(self, connection: Connection, after: int, until: int) -> tuple[list[Record], int]:
        own = Selection(projects=frozenset([self._project]))
        events = published(connection, own, after, until, MOST_BYTES_A_PAGE)
        # Read after the events, so that none goes to a topic that its project had left by then.
        with self._services.reads.reader(connection, SYSTEM) as reader:
            topic = topics_of(reader, self._project).events
        return [Record.of(each, topic) for each in events], events[-1].position if events else until

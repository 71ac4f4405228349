"""Publishing every event, and every checkpoint, to Kafka: at least once, and in order."""

import asyncio
from functools import partial

from domain.access.actors import SYSTEM
from domain.subscribers.selection import Published, Selection
from domain.subscribers.topics import CHECKPOINTS_TOPIC, EVENTS_TOPIC, OWN_TOPICS
from infra.audit.notary import checkpoints_after
from infra.background.checkpoints import CHECKPOINT_SIGNED
from infra.background.service import Service
from infra.ledger.signals import ANY_EVENT
from infra.reactors.kafka.lanes import Lane
from infra.reactors.kafka.producer import Record
from infra.reactors.kafka.project_relay import ProjectRelay
from infra.reactors.kafka.status import RELAY, has_kafka, project_cursors
from infra.server.leases import RENEW_EVERY, Lease
from infra.server.services import Services
from projections.tables import Connection

GATHER = 0.02  # keeps it out of the way of the commit that woke it, and of the one that follows

_NOTE = b"text/plain; charset=UTF-8"


class KafkaRelay(Service):
    """Whoever holds the shared topic's lease runs the projects' own relays too."""

    topics = (ANY_EVENT, CHECKPOINT_SIGNED)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._shared = Lane(services, RELAY, Selection())
        self._checkpoints = Lease(services.reads, "kafka_checkpoints", services.server_name)
        self._projects: dict[str, ProjectRelay] = {}
        self._is_behind = self._is_leading = False

    @property
    def is_wanted(self) -> bool:
        return has_kafka(self.services)

    async def run_once(self) -> float:
        await asyncio.sleep(0 if self._is_behind else GATHER)
        self._is_behind = await self._shared.attempt(self._relay_a_page)
        return 0 if self._is_behind else RENEW_EVERY

    async def stop(self) -> None:
        stopping = (self._shared.close(), self._checkpoints.release(), self._stop_projects())
        await asyncio.gather(*stopping, return_exceptions=True)

    async def _relay_a_page(self) -> bool:
        if not (is_behind := await self._relay_events()):
            await self._relay_checkpoints()
        return is_behind

    async def _relay_events(self) -> bool:
        if (after := await self._shared.subscription.lease.hold()) is None:
            await self._stop_projects()
            return False
        if not self._is_leading:  # the projects' relays may be behind, though this one is not
            self._is_leading = await self._start_projects(after)
        return await self._shared.subscription.pass_page(self._publish)

    async def _publish(self, events: list[Published]) -> int:
        # Read after the events, so that none goes to a topic that its project had left by then.
        if not await self._start_projects(after=events[0].position - 1):
            return 0
        for project in self._projects.keys() & {str(each.project) for each in events}:
            self._projects[project].news.set()
        shared = [each for each in events if each.project not in self._projects]
        await self._shared.publish([Record.of(each, EVENTS_TOPIC) for each in shared])
        return len(events)

    async def _start_projects(self, after: int) -> bool:
        """Says whether each has a stored cursor, as it must before its events are passed over."""
        for project, has_a_cursor in (await self.services.reads.run(self._apart)).items():
            if project not in self._projects:
                self._projects[project] = ProjectRelay(self.services, project, start=after)
            lease = self._projects[project].lane.subscription.lease
            if not has_a_cursor and await lease.hold() is None:
                return False
        return True

    def _apart(self, connection: Connection) -> dict[str, bool]:
        """The projects that are relayed apart, and whether each has its cursor yet."""
        with self.services.reads.reader(connection, SYSTEM) as reader:
            apart = {each.project: False for each in reader.scan(OWN_TOPICS)}
        return apart | dict.fromkeys(project_cursors(connection), True)

    async def _relay_checkpoints(self) -> None:
        if (size := await self._checkpoints.hold()) is None:
            return
        if found := await self.services.reads.run(partial(checkpoints_after, size=size)):
            origin = found[0].note.partition("\n")[0].encode()
            records = [Record(CHECKPOINTS_TOPIC, origin, c.note.encode(), _NOTE) for c in found]
            await self._shared.publish(records)
            await self._checkpoints.advance(found[-1].size)

    async def _stop_projects(self) -> None:
        self._is_leading = False
        relays, self._projects = self._projects.values(), {}
        await asyncio.gather(*(each.stop() for each in relays), return_exceptions=True)

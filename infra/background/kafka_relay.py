"""Publishing every event, and every checkpoint, to Kafka: at least once, and in order."""

import asyncio
from functools import partial

from domain.access.actors import SYSTEM
from domain.subscribers.selection import MEDIA_TYPE, Selection
from domain.subscribers.topics import CHECKPOINTS_TOPIC, EVENTS_TOPIC, OWN_TOPICS
from infra.audit.notary import checkpoints_after
from infra.background.checkpoints import CHECKPOINT_SIGNED
from infra.background.service import Service
from infra.kafka.producer import MOST_BYTES_A_PAGE, Producer, Record
from infra.kafka.status import RELAY, has_kafka, status_of
from infra.leases import RENEW_EVERY, Lease
from infra.ledger.signals import ANY_EVENT
from infra.services import Services
from infra.subscribers.threads import ClientThread
from projections.feed import published
from projections.tables import Connection

GATHER = 0.02  # keeps it out of the way of the commit that woke it, and of the one that follows

_EVENT, _NOTE = MEDIA_TYPE.encode(), b"text/plain; charset=UTF-8"


class KafkaRelay(Service):
    topics = (ANY_EVENT, CHECKPOINT_SIGNED)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._events = Lease(services.reads, RELAY, services.seat)
        self._checkpoints = Lease(services.reads, "kafka_checkpoints", services.seat)
        self._producer, self._thread = Producer(services.settings), ClientThread("kafka-relay")
        self._is_behind = False

    @property
    def is_wanted(self) -> bool:
        return has_kafka(self.services)

    async def run_once(self) -> float:
        status = status_of(self.services, RELAY)
        await asyncio.sleep(0 if self._is_behind else GATHER)
        try:
            self._is_behind = await self._relay_events()
            if not self._is_behind:
                await self._relay_checkpoints()
                self._producer.close_if_idle()
        except Exception as error:
            await asyncio.sleep(status.failed(error))
            return 0
        status.worked()
        return 0 if self._is_behind else RENEW_EVERY

    async def stop(self) -> None:
        self._producer.close()  # at once, since its thread may be waiting for a broker
        self._thread.end_with(self._producer.close)
        await asyncio.gather(
            self._events.release(), self._checkpoints.release(), return_exceptions=True
        )

    async def _relay_events(self) -> bool:
        """One page. Says whether there is more."""
        after, head = await self._events.hold(), self.services.signals.head
        if after is None or after >= head:
            return False
        records = await self.services.reads.run(partial(self._page, after=after, until=head))
        await self._thread.run(partial(self._producer.publish, records))
        await self._events.advance(after + len(records))
        return after + len(records) < head

    def _page(self, connection: Connection, after: int, until: int) -> list[Record]:
        events = published(connection, Selection(), after, until, MOST_BYTES_A_PAGE)
        # Read after the events, so that none goes to a topic that its project had left by then.
        with self.services.reads.reader(connection, SYSTEM) as reader:
            own = {each.project: each.events for each in reader.scan(OWN_TOPICS)}
        return [
            Record(own.get(e.project or "", EVENTS_TOPIC), e.subject.encode(), e.envelope, _EVENT)
            for e in events
        ]

    async def _relay_checkpoints(self) -> None:
        if (size := await self._checkpoints.hold()) is None:
            return
        if found := await self.services.reads.run(partial(checkpoints_after, size=size)):
            origin = found[0].note.partition("\n")[0].encode()
            records = [Record(CHECKPOINTS_TOPIC, origin, c.note.encode(), _NOTE) for c in found]
            await self._thread.run(partial(self._producer.publish, records))
            await self._checkpoints.advance(found[-1].size)

"""Taking triggers in from Kafka. The lease only saves work: stored bookmarks keep it exact."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from commands.triggers.intake import (
    Incoming,
    Overtaken,
    Partition,
    skip_gap,
    stored_bookmarks,
    take_in,
    trigger_topics,
)
from domain.access.actors import Actor
from domain.kernel.errors import Unavailable
from domain.triggers.bookmarks import Bookmark, Extent, Gap, find_gap, replaced
from domain.triggers.messages import Flaw
from infra.background.service import Service
from infra.ledger.batch import Command
from infra.reactors.kafka.consumer import Consumer
from infra.reactors.kafka.status import INTAKE, has_kafka, status_of
from infra.reactors.subscribers.threads import ClientThread
from infra.server.leases import RENEW_EVERY, Lease
from infra.server.services import Services
from projections.triggers import projects_with_triggers

log = logging.getLogger(__name__)

KAFKA = Actor("system:kafka", ("admin",))

SURVEY_EVERY = 2.0


class KafkaIntake(Service):
    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._lease = Lease(services.reads, INTAKE, services.server_name)
        self._consumer, self._thread = Consumer(services.settings), ClientThread("kafka-intake")
        self._status = status_of(services, INTAKE)
        self._bookmarks: dict[Partition, Bookmark | None] = {}
        self._extents: dict[Partition, Extent] = {}
        self._survey_at = 0.0

    @property
    def is_wanted(self) -> bool:
        return has_kafka(self.services)

    async def run_once(self) -> float:
        try:
            if await self._lease.hold() is None:
                await self._let_go()
                self._status.lag = {}
                self._status.worked()
                return RENEW_EVERY
            if time.monotonic() >= self._survey_at:
                await self._survey()
            if self._bookmarks and (messages := await self._poll()):
                await self._take(messages)
        except Exception as error:
            await self._let_go()
            return 0 if isinstance(error, Overtaken) else self._status.failed(error)
        if topics := ", ".join(self._consumer.unreadable):
            self._status.failed(ConnectionError(f"These topics cannot be read: {topics}."))
        else:
            self._status.worked()
        return 0 if self._bookmarks else SURVEY_EVERY / 4

    async def stop(self) -> None:
        self._thread.end_with(self._consumer.close)
        await self._lease.release()

    async def _survey(self) -> None:
        """Notice new topics and partitions, and gaps in the known ones, and measure the lag."""
        reads, consumer = self.services.reads, self._consumer
        topics = await reads.with_reader(KAFKA, trigger_topics)
        found = await self._thread.run(partial(consumer.partitions, topics))
        if must_seek := found != self._bookmarks.keys():
            stored = partial(stored_bookmarks, partitions=found)
            self._bookmarks = await reads.with_reader(KAFKA, stored)
        self._extents = await self._thread.run(partial(consumer.extents, found))
        for partition, bookmark in self._bookmarks.items():
            if bookmark and (gap := find_gap(bookmark, self._extents[partition])):
                await self._skip(partition, gap)
                must_seek = True
        if must_seek:
            await self._seek()
        self._status.lag = await self._thread.run(partial(consumer.lag, self._extents))
        # Its cursor is the bookmarks, so this one only says that it is behind on no event.
        await self._lease.advance(self.services.signals.head)
        self._survey_at = time.monotonic() + SURVEY_EVERY

    async def _seek(self) -> None:
        """To the last message that was taken in, so that `_poll` can see if it is still there."""
        starts = {
            partition: max(self._extents[partition].first, bookmark.offset - 1 if bookmark else 0)
            for partition, bookmark in self._bookmarks.items()
        }
        await self._thread.run(partial(self._consumer.start_at, starts))

    async def _poll(self) -> list[Incoming]:
        new = []
        for message in await self._thread.run(self._consumer.poll):
            bookmark = self._bookmarks[partition := message.partition]
            if bookmark is None or message.place.offset >= bookmark.offset:
                new.append(message)
            elif not bookmark.follows(message.fingerprint):
                await self._skip(partition, replaced(bookmark, self._extents[partition]))
                await self._seek()
                return []
        return new

    async def _skip(self, partition: Partition, gap: Gap) -> None:
        projects = await self.services.reads.run(projects_with_triggers)
        handle = partial(
            skip_gap, partition=partition, gap=gap, since=self._bookmarks, projects=projects
        )
        await self.services.bus.submit(Command(KAFKA, handle))
        self._bookmarks[partition] = gap.resume
        log.warning("%s, partition %d: %s", *partition, gap.problem)

    async def _take(self, messages: Sequence[Incoming]) -> None:
        """A message that makes the server itself fail is found by halving, and set aside too."""
        try:
            await self._commit(messages)
        except (Unavailable, Overtaken):
            raise
        except Exception:
            if half := len(messages) // 2:
                await self._take(messages[:half])
                await self._take(messages[half:])
                return
            [message] = messages
            log.exception("The message at %s cannot be taken in.", message.place)
            problem = "It could not be recorded. The server's log says why."
            await self._commit([message._replace(read=Flaw("refused", problem))])

    async def _commit(self, messages: Sequence[Incoming]) -> None:
        ids = {topic: extent.topic_id for (topic, _), extent in self._extents.items()}
        handle = partial(take_in, messages=messages, since=self._bookmarks, topic_ids=ids)
        self._bookmarks |= (await self.services.bus.submit(Command(KAFKA, handle))).value

    async def _let_go(self) -> None:
        """The next pass starts afresh from what is stored."""
        self._bookmarks, self._survey_at = {}, 0
        await self._thread.run(self._consumer.close)

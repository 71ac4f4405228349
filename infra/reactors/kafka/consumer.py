"""Reading trigger topics from offsets that the ledger keeps. There is no consumer group."""

import threading
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from commands.triggers.intake import Incoming, Partition
from domain.triggers.bookmarks import Extent
from domain.triggers.messages import read_message
from domain.triggers.occurrence import Place
from infra.reactors.kafka.clients import PATIENCE, new_client
from infra.server.settings import Settings

MOST_MESSAGES_A_COMMIT = 200
POLL_MS = 250
REFUSED_FOR_SECONDS = 30

_FIXED = {
    "group_id": None,
    "enable_auto_commit": False,
    "auto_offset_reset": "none",  # a reset would skip messages and tell nobody
    "isolation_level": "read_committed",
    "fetch_max_bytes": 4 * 1024 * 1024,
}


class Consumer:
    """Its calls block."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: Any = None
        self._refused_until: dict[str, float] = {}
        self.unreadable: list[str] = []
        """The topics that were left out, wholly or in part, lest they hold up the others."""

    def partitions(self, topics: Collection[str]) -> set[Partition]:
        """A topic that does not exist yet has none."""
        if self._client is None:
            self._client, self._network = new_client("KafkaConsumer", self._settings, **_FIXED)
        # The consumer's own `partitions_for_topic` waits for ever if no broker answers.
        cluster = self._network.cluster
        cluster.set_topics(topics)
        update, answered = cluster.request_update(), threading.Event()
        update.add_both(lambda _: answered.set())
        if not answered.wait(PATIENCE) or update.failed():
            raise ConnectionError(self._network.explain(update.exception or "timed out"))
        now = time.monotonic()
        refused = {t for t in topics if now < self._refused_until.get(t, now)}
        refused |= cluster.unauthorized_topics
        known = {(t, n) for t in topics for n in cluster.partitions_for_topic(t) or ()}
        led = {(t, n) for t in topics for n in cluster.available_partitions_for_topic(t) or ()}
        self.unreadable = sorted(refused | {topic for topic, _ in known - led})
        return {(topic, number) for topic, number in led if topic not in refused}

    def extents(self, partitions: Collection[Partition]) -> dict[Partition, Extent]:
        from kafka import TopicPartition  # type: ignore[import-untyped]

        if not (asked := [TopicPartition(*partition) for partition in partitions]):
            return {}
        firsts = self._client.beginning_offsets(asked, PATIENCE * 1000)
        ends = self._client.end_offsets(asked, PATIENCE * 1000)
        topic_id = self._network.cluster.topic_id
        return {p: Extent(firsts[p], ends[p], str(topic_id(p.topic) or "")) for p in asked}

    def start_at(self, offsets: Mapping[Partition, int]) -> None:
        from kafka import TopicPartition

        starts = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._client.assign(list(starts))
        for partition, offset in starts.items():
            self._client.seek(partition, offset)

    def poll(self) -> list[Incoming]:
        """They are parsed here, where no lock is held."""
        from kafka.errors import TopicAuthorizationFailedError  # type: ignore[import-untyped]

        try:
            found = self._client.poll(POLL_MS, MOST_MESSAGES_A_COMMIT)
        except TopicAuthorizationFailedError as error:
            until = time.monotonic() + REFUSED_FOR_SECONDS
            self._refused_until |= dict.fromkeys(error.args[0], until)
            raise
        return [_incoming(record) for records in found.values() for record in records]

    def lag(self, extents: Mapping[Partition, Extent]) -> dict[Partition, int]:
        at = {p: self._client.position(p, PATIENCE * 1000) or 0 for p in self._client.assignment()}
        return {p: max(0, extents[p].end - position) for p, position in at.items()}

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(Exception):
                client.close(autocommit=False, timeout_ms=0)


def _incoming(record: Any) -> Incoming:
    place = Place(topic=record.topic, partition=record.partition, offset=record.offset)
    value = record.value or b""
    headers = {name: (text or b"").decode(errors="replace") for name, text in record.headers}
    read = read_message(value, headers.get("ce_id"), headers.get("ce_source"))
    # No checksum: it would outlast an erasure, and confirm a guess at the message.
    return Incoming(place, value, read, f"{record.timestamp}+{len(value)}")

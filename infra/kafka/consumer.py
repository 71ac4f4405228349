"""Reading trigger topics from offsets that the ledger keeps. There is no consumer group."""

import threading
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from commands.triggers.intake import Incoming, Offsets, Partition
from domain.triggers.messages import read_message
from domain.triggers.occurrence import Place
from infra.kafka.clients import PATIENCE, new_client
from infra.settings import Settings

MOST_MESSAGES_A_COMMIT = 200
POLL_MS = 250
REFUSED_FOR_SECONDS = 30

_FIXED = {
    "group_id": None,
    "enable_auto_commit": False,
    "auto_offset_reset": "earliest",
    "isolation_level": "read_committed",
    "fetch_max_bytes": 4 * 1024 * 1024,
}


class Consumer:
    """Its calls block."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: Any = None
        self._cluster: Any = None
        self._refused_until: dict[str, float] = {}
        self.unreadable: list[str] = []
        """The topics that were left out, wholly or in part, lest they hold up the others."""

    def partitions(self, topics: Collection[str]) -> set[Partition]:
        """A topic that does not exist yet has none."""
        if self._client is None:
            self._client, self._cluster = new_client("KafkaConsumer", self._settings, **_FIXED)
        # The consumer's own `partitions_for_topic` waits for ever if no broker answers.
        self._cluster.set_topics(topics)
        update, answered = self._cluster.request_update(), threading.Event()
        update.add_both(lambda _: answered.set())
        if not answered.wait(PATIENCE) or update.failed():
            raise ConnectionError(
                f"The brokers cannot be reached: {update.exception or 'timed out'}"
            )
        cluster, now = self._cluster, time.monotonic()
        refused = {t for t in topics if now < self._refused_until.get(t, now)}
        refused |= cluster.unauthorized_topics
        known = {(t, n) for t in topics for n in cluster.partitions_for_topic(t) or ()}
        led = {(t, n) for t in topics for n in cluster.available_partitions_for_topic(t) or ()}
        self.unreadable = sorted(refused | {topic for topic, _ in known - led})
        return {(topic, number) for topic, number in led if topic not in refused}

    def start_at(self, offsets: Offsets) -> None:
        from kafka import TopicPartition  # type: ignore[import-untyped]

        starts = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._client.assign(list(starts))
        for partition, offset in starts.items():
            if offset is None:
                self._client.seek_to_beginning(partition)
            else:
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

    def lag(self) -> dict[Partition, int]:
        client, patience = self._client, PATIENCE * 1000
        ends = (
            client.end_offsets(list(client.assignment()), patience) if client.assignment() else {}
        )
        return {p: max(0, end - (client.position(p, patience) or 0)) for p, end in ends.items()}

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(Exception):
                client.close(autocommit=False, timeout_ms=0)


def _incoming(record: Any) -> Incoming:
    place = Place(topic=record.topic, partition=record.partition, offset=record.offset)
    value, cloud_event_id = record.value or b"", dict(record.headers).get("ce_id") or b""
    return Incoming(place, value, read_message(value, cloud_event_id.decode(errors="replace")))

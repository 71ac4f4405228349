"""Publishing a page of records, so that none is first delivered after a later one of its key.

The library can fail one batch and then deliver the next. So each partition's share of a page goes
as a single batch, which lands whole or not at all, and the next page waits for the answer.
"""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

from domain.subscribers.selection import MEDIA_TYPE, Published
from infra.reactors.kafka.clients import PATIENCE, new_client
from infra.server.settings import Settings

MOST_BYTES_A_PAGE = 512 * 1024

_IDLE_SECONDS = 60
_DELIVERY_SECONDS = 25
_FIXED = {
    "acks": -1,
    "batch_size": 1_000_000,  # a page with its keys and headers, and under a broker's default limit
    "linger_ms": 10_000,  # nothing leaves before the flush
    "request_timeout_ms": 2 * PATIENCE * 1000,
    "delivery_timeout_ms": _DELIVERY_SECONDS * 1000,
    "transactional_id": None,
}


class Record(NamedTuple):
    topic: str
    key: bytes
    value: bytes
    content_type: bytes

    @classmethod
    def of(cls, event: Published, topic: str) -> Self:
        return cls(topic, event.subject.encode(), event.envelope, MEDIA_TYPE.encode())


class Producer:
    """Its calls block."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._client: Any = None
        self._used_at = 0.0

    def publish(self, records: Sequence[Record]) -> None:
        """If it raises, some may have been delivered all the same."""
        self._used_at = time.monotonic()
        try:
            if self._client is None:
                self._client, self._network = new_client("KafkaProducer", self._settings, **_FIXED)
            for topic in {record.topic for record in records}:
                self._look_up(topic)
            futures = [
                self._client.send(topic, value, key, [("content-type", content_type)])
                for topic, key, value, content_type in records
            ]
            self._client.flush(_DELIVERY_SECONDS + PATIENCE)
            for future in futures:  # a flush returns normally after failures
                future.get(PATIENCE)
        except Exception:
            self.close()  # one error that it cannot retry breaks a producer for good
            raise

    def close_if_idle(self) -> None:
        """In an outage an idle client would go on trying to connect, and nobody would notice."""
        if time.monotonic() - self._used_at > _IDLE_SECONDS:
            self.close()

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            with suppress(Exception):
                client.close(timeout=0)
            client._sender.force_close()  # `close` leaves it running if anything was unanswered

    def _look_up(self, topic: str) -> None:
        try:
            self._client.partitions_for(topic)
        except Exception as error:
            cause = self._network.explain(error)
            raise ConnectionError(f"Nothing can be sent to {topic}. {cause}") from error

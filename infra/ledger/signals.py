"""Waking those who wait for the ledger, after a commit."""

import asyncio
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

ANY_EVENT = "*"


class Watch:
    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def wake(self) -> None:
        self._changed.set()

    async def wait(self, seconds: float | None = None) -> None:
        """Until something changed since the last wait, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._changed.wait()
        self._changed.clear()


class Signals:
    """A topic is a stream's id, an index's name, or `ANY_EVENT`. A wake-up is only a hint."""

    def __init__(self) -> None:
        self.head = 0
        self.closing = False  # long polls answer at once, so that the server can stop
        self._watches: dict[str, set[Watch]] = {}

    @contextmanager
    def watch(self, *topics: str) -> Iterator[Watch]:
        """Begin to watch before looking, or a change in between is missed."""
        watch = Watch()
        for topic in topics:
            self._watches.setdefault(topic, set()).add(watch)
        try:
            yield watch
        finally:
            for topic in topics:
                self._watches[topic].discard(watch)
                if not self._watches[topic]:
                    del self._watches[topic]

    def publish(self, head: int, topics: Collection[str] | None) -> None:
        """Another server's events come without topics, so they wake everyone."""
        grew, self.head = head > self.head, max(head, self.head)
        for topic, watches in self._watches.items():
            if topics is None or topic in topics or (grew and topic == ANY_EVENT):
                for watch in watches:
                    watch.wake()

    def close(self) -> None:
        self.closing = True
        self.publish(self.head, None)

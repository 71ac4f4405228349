"""The relay's cursors. A project that has had topics of its own keeps one for good, so that no
topic which cannot be reached delays another, and no event falls between two cursors.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from domain.subscribers.selection import Selection
from infra.reactors.kafka.producer import MOST_BYTES_A_PAGE, Producer, Record
from infra.reactors.kafka.status import status_of
from infra.reactors.subscribers.threads import ClientThread
from infra.server.services import Services
from infra.server.subscriptions import Subscription


class Lane:
    """One subscription, with a producer of its own."""

    def __init__(self, services: Services, name: str, selection: Selection, start: int = 0) -> None:
        self.subscription = Subscription(services, name, selection, start, MOST_BYTES_A_PAGE)
        self._status = status_of(services, name)
        self._producer, self._thread = Producer(services.settings), ClientThread(name)

    async def publish(self, records: Sequence[Record]) -> None:
        if records:
            await self._thread.run(partial(self._producer.publish, records))

    async def attempt(self, relay_a_page: Callable[[], Awaitable[bool]]) -> bool:
        """Says whether there is more to do, as there is after a failure."""
        try:
            if not (is_behind := await relay_a_page()):
                self._producer.close_if_idle()
        except Exception as error:
            await asyncio.sleep(self._status.failed(error))
            return True
        self._status.worked()
        return is_behind

    async def close(self) -> None:
        self._producer.close()  # at once, since its thread may be waiting for a broker
        self._thread.end_with(self._producer.close)
        self._status.worked()
        await self.subscription.lease.release()

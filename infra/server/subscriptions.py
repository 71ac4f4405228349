"""Following the ledger from a stored cursor: in order, at least once, on one server at a time."""

import time
from collections.abc import Awaitable, Callable
from functools import partial

from domain.subscribers.selection import Published, Selection
from infra.server.leases import Lease
from infra.server.services import Services
from projections.feed import PAGE_BYTES, published

LONGEST_PASS = 1.0  # so that the lease is renewed, and the cursor stored, in time


class Subscription:
    """Each pass hands on one page of events, and says whether more are waiting.

    The cursor moves only after the consumer has returned, so a takeover may repeat an event but
    skips none. Make a pass every `RENEW_EVERY` at least.
    """

    def __init__(
        self,
        services: Services,
        name: str,
        selection: Selection,
        start: int = 0,
        page_bytes: int = PAGE_BYTES,
    ) -> None:
        """`start` is the cursor's position if there is none yet."""
        self.lease = Lease(services.reads, name, services.server_name, start)
        self._services = services
        self._read = partial(published, selection=selection, most_bytes=page_bytes)

    async def pass_page(self, consume: Callable[[list[Published]], Awaitable[int]]) -> bool:
        """`consume` says how many of them, from the first on, it is done with."""
        after, head = await self.lease.hold(), self._services.signals.head
        if after is None or after >= head:
            return False
        reached = head
        if events := await self._services.reads.run(partial(self._read, after=after, until=head)):
            done = await consume(events)
            reached = events[done - 1].position if done else after
        if reached > after:
            await self.lease.advance(reached)
        return reached < head

    async def pass_each(self, consume: Callable[[Published], Awaitable[bool]]) -> bool:
        """`consume` says whether it is done with one. If not, the next pass begins with it."""

        async def one_by_one(events: list[Published]) -> int:
            stop_at = time.monotonic() + LONGEST_PASS
            for done, event in enumerate(events):
                if time.monotonic() > stop_at or not await consume(event):
                    return done
            return len(events)

        return await self.pass_page(one_by_one)

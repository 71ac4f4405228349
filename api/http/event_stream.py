"""One subscriber's server-sent events."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import NamedTuple

from fastapi.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from api.http.calls import Call, Query
from domain.kernel.errors import Refusal
from domain.subscribers.selection import Selection
from infra.reactors.subscribers.broadcast import HEARTBEAT, Broadcast, frames
from projections.feed import published


class Rights(NamedTuple):
    selection: Selection
    expires_at: datetime | None

    def cover(self, earlier: "Rights") -> bool:
        now, before = self.selection.projects, earlier.selection.projects
        return now is None or (before is not None and now >= before)


class EventStream(StreamingResponse):
    """It takes its place among the subscribers before it answers, since that may be refused."""

    def __init__(
        self, call: Call, select: Callable[[Query], Selection], start: int, head: int
    ) -> None:
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(_frames(call, select, start), 200, headers, "text/event-stream")
        self._call, self._head = call, head

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        user, services = self._call.actor.name, self._call.services
        with Broadcast.of(services).subscription(user, services.signals, self._head):
            await super().__call__(scope, receive, send)


async def _frames(
    call: Call, select: Callable[[Query], Selection], position: int
) -> AsyncIterator[bytes]:
    """It ends when its token or one of its roles does. A client resumes with `Last-Event-ID`."""
    services, broadcast = call.services, Broadcast.of(call.services)

    def check(query: Query) -> Rights:
        return Rights(select(query), query.viewer.expires_at)

    with suppress(Refusal):
        checked, rights = broadcast.access_changes, await call.query(check)
        yield b"retry: 1000\n\n"
        spoke_at = time.monotonic()
        while not services.signals.closing:
            if rights.expires_at and rights.expires_at <= services.reads.now():
                return
            if checked != broadcast.access_changes:
                checked, earlier = broadcast.access_changes, rights
                if not (rights := await call.query(check)).cover(earlier):
                    return
            elif position < broadcast.last:
                page = broadcast.after(position, rights.selection)
                text, position = page or await _behind(call, rights, position, broadcast.last)
                if text:
                    yield text
                    spoke_at = time.monotonic()
            elif time.monotonic() - spoke_at >= HEARTBEAT:
                yield b":\n\n"  # proxies close a silent connection
                spoke_at = time.monotonic()
            else:
                await broadcast.next_round()


async def _behind(call: Call, rights: Rights, after: int, until: int) -> tuple[bytes, int]:
    read = partial(published, selection=rights.selection, after=after, until=until)
    events = await call.reads.run(read)
    return frames(events), events[-1].position if events else until

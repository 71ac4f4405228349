"""Limits on each user's requests and on the memory they hold, so that none starves the others."""

import time
from collections.abc import AsyncIterator, Callable

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from domain.access.actors import NOBODY, Actor
from domain.kernel.errors import TooMany

BURST_SECONDS = 5
MOST_REQUESTS_IN_FLIGHT = 5000
MOST_BYTES_IN_FLIGHT = 256 * 1024 * 1024
MOST_BYTES_UNREAD = 256 * 1024 * 1024
PIECE_BYTES = 64 * 1024
MAX_HEAD_BYTES = 1024 * 1024


class Allowance:
    """What one user has asked of this server lately, and what is still being worked on."""

    def __init__(self, rate: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self._paid_until = 0.0
        self._requests = self._bytes = self._unread = 0

    def admit(self) -> None:
        if self._requests >= MOST_REQUESTS_IN_FLIGHT:
            raise TooMany(
                f"You have {MOST_REQUESTS_IN_FLIGHT:,} requests waiting on this server, which is "
                "the limit. Wait for some answers."
            )
        if self._rate:
            now = self._clock()
            paid_until = max(self._paid_until, now) + 1 / self._rate
            if paid_until > now + BURST_SECONDS:
                raise TooMany(
                    f"A user may send this server {self._rate:,g} requests a second. Slow down, "
                    "or have an admin raise FLOWLEDGER_RATE_LIMIT."
                )
            self._paid_until = paid_until
        self._requests += 1

    def hold(self, size: int) -> None:
        if self._bytes + size > MOST_BYTES_IN_FLIGHT:
            raise TooMany(
                f"The bodies of your waiting requests may hold {MOST_BYTES_IN_FLIGHT // 2**20} MiB "
                "together. Wait for some answers."
            )
        self._bytes += size

    def release(self, size: int) -> None:
        """Call once for each admitted request, with the total that it passed to `hold`."""
        self._requests -= 1
        self._bytes -= size

    def hold_answer(self, size: int) -> None:
        if self._unread and self._unread + size > MOST_BYTES_UNREAD:
            raise TooMany(
                f"Your open downloads and unread answers may hold {MOST_BYTES_UNREAD // 2**20} MiB "
                "of this server's memory together. Finish or close some."
            )
        self._unread += size

    def release_answer(self, size: int) -> None:
        self._unread -= size


def allowance_of(request: Request, actor: Actor) -> Allowance:
    """Requests without a user's token share one. It has no rate limit, or a stranger could use it
    up and lock out workers and health checks.
    """
    state = request.app.state
    allowances: dict[str, Allowance] = state.allowances
    if actor.name not in allowances:
        rate = None if actor is NOBODY else state.services.settings.rate_limit
        allowances[actor.name] = Allowance(rate)
    return allowances[actor.name]


class Download(StreamingResponse):
    def __init__(self, chunks: AsyncIterator[bytes], media_type: str, memory: int) -> None:
        """`memory` is the bytes that it holds while it waits for the client to read."""
        headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
        super().__init__(chunks, media_type=media_type, headers=headers)
        self.memory = memory


def metered(answer: Response, allowance: Allowance) -> Response:
    """Count a large answer against its user until it is sent.

    This may refuse it, so it is only for queries: a command has committed by now.
    """
    size = answer.memory if isinstance(answer, Download) else len(getattr(answer, "body", b""))
    if size <= PIECE_BYTES:
        return answer
    allowance.hold_answer(size)
    return _Metered(answer, allowance, size)


class _Metered(Response):
    def __init__(self, answer: Response, allowance: Allowance, size: int) -> None:
        super().__init__()
        self._answer, self._allowance, self._size = answer, allowance, size

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def in_pieces(message: Message) -> None:
            # uvicorn buffers a whole message, and waits for a slow client only between messages.
            body, start = message.get("body", b""), 0
            while len(body) - start > PIECE_BYTES:
                await send(
                    {**message, "body": body[start : start + PIECE_BYTES], "more_body": True}
                )
                start += PIECE_BYTES
            await send({**message, "body": body[start:]} if start else message)

        try:
            await self._answer(scope, receive, in_pieces)
        finally:
            self._allowance.release_answer(self._size)


class BoundedHeads(HttpToolsProtocol):
    """uvicorn's httptools parser buffers headers without limit, before any token is checked."""

    _head_bytes: int | None = None  # None outside a request's head

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None and not self.transport.is_closing():
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("A request's headers are at most 1 MiB.")

"""Large answers and downloads, whose memory counts against their user until it has been sent."""

from collections.abc import AsyncIterator

from fastapi import Response
from fastapi.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from api.http.allowance import Allowance

PIECE_BYTES = 64 * 1024


class Download(StreamingResponse):
    def __init__(self, chunks: AsyncIterator[bytes], media_type: str, memory: int) -> None:
        """`memory` is what it holds, in bytes, while it waits for its reader."""
        headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
        super().__init__(chunks, media_type=media_type, headers=headers)
        self.memory = memory


def metered(answer: Response, allowance: Allowance) -> Response:
    """Only for the answer to a query, since it may be refused."""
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
            # The server buffers a message of any size, and waits for the reader only between two.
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

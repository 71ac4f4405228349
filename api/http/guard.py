"""What every request passes before its route: the token, the limits, and the parsing of JSON."""

import codecs
from collections.abc import Callable, Coroutine
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute

from api.http.gate import Gate
from domain.access.actors import NOBODY, Actor
from domain.kernel.errors import Invalid, TooLarge
from infra.ledger.envelope import refuse_nul

MAX_BODY_BYTES = 32 * 1024 * 1024
MAX_URL_BYTES = 16 * 1024


class LimitedRoute(APIRoute):
    """For a route that needs no user's token."""

    async def identify(self, request: Request) -> Actor:
        return NOBODY

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle, takes_json = super().get_route_handler(), self.body_field is not None

        async def guarded(request: Request) -> Response:
            scope = request.scope
            scope["actor"] = await self.identify(request)
            _check_url(scope["raw_path"] + scope["query_string"])
            if scope["method"] == "GET":
                return await handle(request)
            return await handle(await _Loaded.of(request, takes_json))

        return guarded


class GuardedRoute(LimitedRoute):
    async def identify(self, request: Request) -> Actor:
        gate: Gate = request.app.state.gate
        reads = request.app.state.services.reads
        return await gate.identify(reads, request.headers.get("authorization"))


class _Loaded(Request):
    """A request whose body has been read within the limit. The API takes only JSON, so a body is
    read as that whatever type it declares.
    """

    content = b""
    document: Any = None

    @classmethod
    async def of(cls, request: Request, takes_json: bool) -> "_Loaded":
        chunks, size = [], 0
        declared = int(request.headers.get("content-length", 0))
        async for chunk in request.stream():
            if max(size := size + len(chunk), declared) > MAX_BODY_BYTES:
                raise TooLarge(f"A request's body is at most {MAX_BODY_BYTES // 2**20} MiB.")
            chunks.append(chunk)
        headers = [header for header in request.scope["headers"] if header[0] != b"content-type"]
        request.scope["headers"] = [*headers, (b"content-type", b"application/json")]
        loaded = cls(request.scope, request.receive)
        loaded.content = b"".join(chunks)
        if takes_json and loaded.content:
            try:
                loaded.document = orjson.loads(loaded.content.removeprefix(codecs.BOM_UTF8))
            except orjson.JSONDecodeError as error:
                raise Invalid(f"The body is not valid JSON in UTF-8: {error}.") from None
            refuse_nul(loaded.content, loaded.document)
        return loaded

    async def body(self) -> bytes:
        return self.content

    async def json(self) -> Any:
        return self.document


def _check_url(url: bytes) -> None:
    if len(url) > MAX_URL_BYTES:
        raise TooLarge(f"A URL is at most {MAX_URL_BYTES // 1024} KiB.")
    if b"%00" in url:
        raise Invalid("A URL cannot hold a NUL character.")

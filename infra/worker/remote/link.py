"""A remote worker's connection to the servers."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

import httpx

from infra.worker.remote.protocol import ROOT, Message

M = TypeVar("M", bound=Message)

RETRY_PAUSE = 0.25


class NoAnswer(Exception):
    pass


class Rejected(Exception):
    pass


class Link:
    """Any server of the installation will do, so one that fails is passed over for the next."""

    def __init__(self, urls: Sequence[str]) -> None:
        self._urls = [url.rstrip("/") + ROOT for url in urls]
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))

    async def close(self) -> None:
        await self._http.aclose()

    async def ask(self, path: str, message: Message, answer: type[M], seconds: float = 30) -> M:
        url = self._urls[0]
        try:
            response = await self._http.post(
                url + path, content=message.model_dump_json(), timeout=seconds
            )
            if response.is_client_error and response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                raise Rejected(f"{url} answered {response.status_code}: {response.text[:500]}")
            return answer.model_validate_json(response.raise_for_status().content)
        except httpx.HTTPError as error:
            if self._urls[0] == url:
                self._urls.append(self._urls.pop(0))
            raise NoAnswer(f"{url}: {error!r}") from error

    async def insist(
        self,
        path: str,
        message: Message,
        answer: type[M],
        seconds: float,
        until: Callable[[], bool],
    ) -> M:
        """For a message that is safe to repeat."""
        while True:
            try:
                return await self.ask(path, message, answer, seconds)
            except NoAnswer:
                if until():
                    raise
                await asyncio.sleep(RETRY_PAUSE)

"""An agent's link to the servers over HTTP."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import httpx

from infra.worker.agent import RETRY_PAUSE, Agent, NoAnswer, Rejected
from infra.worker.jobs import Finding
from infra.worker.looks import Looks
from infra.worker.protocol import (
    MOST_STARTED_AT_ONCE,
    Ended,
    Grant,
    LeaseTerms,
    LogChunk,
    Renewal,
    Resolved,
)
from infra.worker.remote import protocol as p

log = logging.getLogger(__name__)

M = TypeVar("M", bound=p.Message)

CLAIM_PATIENCE = 10  # seconds; another server can then repeat the grant within its lease


class HttpLink:
    """Any server of the installation will do, so one that fails is passed over for the next."""

    def __init__(self, urls: Sequence[str], me: p.Claimant) -> None:
        self._urls, self._me = [url.rstrip("/") + p.ROOT for url in urls], me
        self._http = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))
        self._lease = 0.0  # seconds, as of the last grant
        self._latency = 0.0  # of the last answer
        self._lookouts: set[str] = set()  # passes, one for each group
        self._has_new_looks = asyncio.Event()

    async def close(self) -> None:
        await self._http.aclose()

    async def use(self, ticket: str, agent: Agent) -> None:
        """Each result claims the next job, so one ticket lasts until the queue is empty."""
        claim = p.Claim(token=ticket, worker=self._me)
        while not agent.draining:
            try:
                grant = await self._ask_for_work("/claim", claim, CLAIM_PATIENCE)
            except NoAnswer:
                await asyncio.sleep(RETRY_PAUSE)
            except Rejected as error:
                return log.warning("%s", error)
            else:
                return await agent.take_for_a_slot(grant) if grant else None
        return None

    async def append_log(self, chunk: LogChunk) -> None:
        await self._ask("/log", p.LogChunk(**vars(chunk)), p.Message, self._lease / 3)

    async def renew(self, renewal: Renewal) -> list[str]:
        """A slow server is passed over for the next renewal, but its answer still counts."""
        request, loop = p.Renewal(**vars(renewal)), asyncio.get_running_loop()
        slow = loop.call_later(self._lease / 5, self._pass_over, self._urls[0])
        try:
            seconds = LeaseTerms(self._lease).agent_gives_up_after
            renewed = await self._ask("/renew", request, p.Renewed, seconds)
        finally:
            slow.cancel()
        self._note_lookouts(renewed.lookouts)
        return renewed.kill

    async def pin(self, resolved: Resolved) -> dict[str, str]:
        request = p.Resolved(**vars(resolved))
        return (await self._ask("/pin", request, p.Pinned, CLAIM_PATIENCE)).pins

    async def tell(self, findings: list[Finding]) -> None:
        request = p.Findings(passes=[*self._lookouts], findings=findings)
        await self._ask("/findings", request, p.Message, CLAIM_PATIENCE)

    async def keep_calling_the_roll(self, looks: Looks) -> None:
        await self._has_new_looks.wait()
        while True:
            self._has_new_looks.clear()
            request = p.RollCall(passes=[*self._lookouts], held=[*looks.held])
            try:
                called = await self._ask("/roll", request, p.RollCalled, CLAIM_PATIENCE)
            except (NoAnswer, Rejected) as error:
                log.warning("The roll of waits was not called: %s", error)
                await asyncio.sleep(1)
                continue
            looks.follow(called.roll)
            await asyncio.sleep(self._latency)  # a long roll is costly
            if len(called.roll.start) == MOST_STARTED_AT_ONCE:
                continue
            with suppress(TimeoutError):
                pause = LeaseTerms(called.lease_seconds).call_the_roll_every
                await asyncio.wait_for(self._has_new_looks.wait(), pause)

    def _note_lookouts(self, passes: list[str]) -> None:
        if passes:
            self._lookouts.update(passes)
            self._has_new_looks.set()

    async def report(self, ended: Ended, wants_more: bool) -> Grant | None:
        request = p.Ended(**vars(ended), next_for=self._me if wants_more else None)
        return await self._ask_for_work("/result", request, self._lease / 3)

    async def _ask_for_work(self, path: str, request: p.Message, seconds: float) -> Grant | None:
        """The lease counts from the try that was answered, or an outage would use it up."""
        asked_at = time.monotonic()
        granted = await self._ask(path, request, p.Granted, seconds)
        self._note_lookouts([granted.lookout] if granted.lookout else [])
        if not ((grant := granted.grant) and grant.lease_seconds):
            return grant
        self._lease = grant.lease_seconds
        until = asked_at + LeaseTerms(self._lease).agent_gives_up_after
        return replace(grant, job=replace(grant.job, lease_until=until))

    async def _ask(self, path: str, request: p.Message, answer: type[M], seconds: float) -> M:
        """Where all answers are slow it waits longer, since asking again would never end."""
        url, asked_at = self._urls[0], time.monotonic()
        seconds = max(seconds, 3 * self._latency)
        try:
            response = await self._http.post(
                url + path, content=request.model_dump_json(), timeout=seconds
            )
            if response.is_client_error and response.status_code != httpx.codes.TOO_MANY_REQUESTS:
                raise Rejected(f"{url} answered {response.status_code}: {response.text[:500]}")
            response.raise_for_status()
            self._latency = time.monotonic() - asked_at
            return answer.model_validate_json(response.content)
        except httpx.HTTPError as error:
            self._pass_over(url)
            raise NoAnswer(f"{url}: {error!r}") from error

    def _pass_over(self, url: str) -> None:
        if self._urls[0] == url:
            self._urls.append(self._urls.pop(0))

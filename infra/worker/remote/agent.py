"""What a remote worker does with a ticket: claim, run, keep the lease, and report."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256

from infra.worker.jobs import Result
from infra.worker.local import LocalWorker
from infra.worker.remote import protocol as p
from infra.worker.remote.link import Link, M, NoAnswer, Rejected
from infra.worker.remote.terms import Terms

log = logging.getLogger(__name__)

CLAIM_PATIENCE = 10  # seconds; another server can then repeat the grant within its lease

_STOPPED = Result.without_exit("lost", "Its worker was stopped while it was running.")


class Agent:
    def __init__(self, link: Link, worker: LocalWorker, me: p.Claimant) -> None:
        self.draining = False
        """It takes no more work, and finishes what it has."""
        self._link = link
        self._worker = worker
        self._me = me
        self._held: dict[str, p.Grant] = {}
        self._abandoning = False
        self._renewing: asyncio.Task[None] | None = None

    async def use(self, ticket: str) -> None:
        """Each result claims the next job, so one ticket lasts until the queue is empty."""
        if self.draining:
            return
        try:
            claim = p.Claim(token=ticket, worker=self._me)
            grant, asked_at = await self._ask_for_work(
                "/claim", claim, CLAIM_PATIENCE, lambda: self.draining
            )
            while grant:
                with self._holding(grant):
                    ended = await self._run(grant, asked_at)
                    grant, asked_at = await self._report(ended, grant)
        except (NoAnswer, Rejected) as error:
            log.warning("%s", error)

    def abandon(self) -> None:
        self.draining = self._abandoning = True
        for grant in self._held.values():
            self._worker.kill(grant.job.id)

    @contextmanager
    def _holding(self, grant: p.Grant) -> Iterator[None]:
        self._held[grant.token] = grant
        if self._renewing is None or self._renewing.done():
            self._renewing = asyncio.create_task(self._keep_renewing(Terms(grant.lease_seconds)))
        try:
            yield
        finally:
            del self._held[grant.token]

    async def _run(self, grant: p.Grant, asked_at: float) -> p.Ended:
        digest, size = sha256(), 0

        async def send_log(chunk: bytes) -> None:
            nonlocal size
            await self._insist(
                "/log", p.LogChunk(token=grant.token, start=size, content=chunk), p.Message, grant
            )
            digest.update(chunk)
            size += len(chunk)

        until = asked_at + Terms(grant.lease_seconds).worker_gives_up_after
        try:
            result = await self._worker.run(replace(grant.job, lease_until=until), send_log)
        except (NoAnswer, Rejected) as error:
            result = Result.without_exit("lost", f"Its log could not be stored: {error}")
        return p.Ended(
            token=grant.token,
            result=_STOPPED if self._abandoning and result.ending == "killed" else result,
            log_hash=digest.hexdigest(),
            log_size=size,
            next_for=None if self.draining else self._me,
        )

    async def _report(self, ended: p.Ended, grant: p.Grant) -> tuple[p.Grant | None, float]:
        patience = grant.lease_seconds / 3
        return await self._ask_for_work("/result", ended, patience, lambda: self._abandoning)

    async def _ask_for_work(
        self, path: str, message: p.Message, patience: float, until: Callable[[], bool]
    ) -> tuple[p.Grant | None, float]:
        """The lease counts from the try that was answered, or an outage would use it up."""
        tries = [time.monotonic()]

        def gives_up() -> bool:
            tries[0] = time.monotonic()
            return until()

        granted = await self._link.insist(path, message, p.Granted, patience, gives_up)
        return granted.grant, tries[0]

    async def _insist(self, path: str, message: p.Message, answer: type[M], grant: p.Grant) -> M:
        patience = grant.lease_seconds / 3
        return await self._link.insist(path, message, answer, patience, lambda: self._abandoning)

    async def _keep_renewing(self, terms: Terms) -> None:
        while self._held:
            await asyncio.sleep(terms.renew_every)
            held, asked_at = dict(self._held), time.monotonic()
            if not held:  # the link may be closed by now
                return
            try:
                renewal = p.Renewal(tokens=list(held))
                renewed = await self._link.ask("/renew", renewal, p.Renewed, terms.length / 5)
            except (NoAnswer, Rejected) as error:
                log.warning("Leases were not renewed: %s", error)
                continue
            for token, grant in held.items():
                self._worker.renew(grant.job.id, asked_at + terms.worker_gives_up_after)
                if token in renewed.kill:
                    self._worker.kill(grant.job.id)

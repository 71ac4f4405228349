"""Between the ledger and the local worker: report what has ended, claim what is queued, run it."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from commands.instances.assignments import Assignment
from commands.instances.dispatch import AttemptId, Claim, claim
from commands.work import Work
from domain.access.actors import WORKER
from domain.installation.installation import INSTALLATION
from domain.instances.cursors import DUE
from domain.instances.decisions import Report
from domain.instances.instance import QUEUE, RUNNING
from domain.kernel.errors import Forbidden, Unavailable
from infra.background.service import PAUSE_AFTER_FAILURE, Service
from infra.ledger.batch import Command, Done, T
from infra.server.execution.jobs import job_for, job_id
from infra.server.execution.renewals import renew
from infra.server.execution.results import record, report_of, result_of_error
from infra.server.logs import LogWriter
from infra.server.services import Services
from infra.worker.jobs import Job
from infra.worker.remote.terms import Terms
from projections.access import count_users

log = logging.getLogger(__name__)

_ATTEMPT_ENDED = "attempt_ended"
_TOPICS = (QUEUE.name, RUNNING.name, DUE.name, INSTALLATION, _ATTEMPT_ENDED)


class Executor(Service):
    def __init__(self, services: Services) -> None:
        super().__init__(services)
        settings = services.settings
        self._slots = 0 if settings.celery_broker_url else settings.slots
        # With no slots, one pass finds what an earlier server left running, and that is all.
        self.topics = _TOPICS if self._slots else ()
        self._terms = Terms(settings.lease_seconds) if settings.has_other_machines else None
        self._running: dict[AttemptId, asyncio.Task[None]] = {}
        self._unreported: dict[AttemptId, Report] = {}
        self._claiming: asyncio.Future[Done[Claim]] | None = None
        self._renewing: asyncio.Task[None] | None = None
        self._renewed_at: dict[AttemptId, float] = {}
        self._settled_at = -1

    async def run_once(self) -> float | None:
        """Results and the next claim share a commit, so a hop along a chain costs just one."""
        await self.services.bus.between_slices.wait()  # what ends meanwhile goes along
        if not self._unreported and self.services.signals.head == self._settled_at:
            return None  # woken by its own last commit
        ended, asked_at = dict(self._unreported), time.monotonic()
        reports = [self._submit(record, id, result) for (id, _), result in ended.items()]
        alive = {*self._running, *ended}
        claiming = self._claiming = self._submit(
            claim, self.services.server_name, self._slots, alive, ended.keys()
        )
        # If this pass is cancelled the claim commits all the same, and what it took must run.
        claiming.add_done_callback(partial(self._obey, asked_at))
        await asyncio.wait([claiming])  # commands are answered in order
        self._settled_at, dropped = -1, False
        for attempt, reported in zip(ended, reports, strict=True):
            if not isinstance(error := reported.exception(), Unavailable):  # else it is sent again
                del self._unreported[attempt]
                if error:
                    log.error("The result of %s was dropped.", attempt[0], exc_info=error)
                    dropped = True  # the next claim records it as lost
        claimed = claiming.result()
        if claimed.value.ask_again or self._unreported or dropped:
            return 0
        self._settled_at = claimed.position
        return None

    async def stop(self) -> None:
        """Give tasks a moment to end. The rest are killed and recorded as lost, to be retried."""
        self._slots, self._settled_at = 0, -1
        if self._claiming:
            await asyncio.wait([self._claiming])
        try:
            await self._drain(time.monotonic() + self.services.settings.drain_seconds)
            await self._give_up_the_rest()
        finally:
            if self._renewing:
                self._renewing.cancel()

    async def _drain(self, until: float) -> None:
        while self._running and (left := until - time.monotonic()) > 0:
            await asyncio.wait(self._running.values(), timeout=left, return_when="FIRST_COMPLETED")
            with suppress(Unavailable):  # other servers can go on with what waits for it
                await self.run_once()

    async def _give_up_the_rest(self) -> None:
        for attempt in self._running:
            self.services.worker.kill(job_id(attempt))
        await asyncio.gather(*self._running.values())
        for attempt, result in self._unreported.items():
            if result.ending == "killed":
                message = "The server stopped while it was running."
                self._unreported[attempt] = result._replace(ending="lost", message=message)
        try:
            await self.run_once()
        except Unavailable:
            log.warning("Some results could not be recorded; the next start finds them lost.")

    def _obey(self, asked_at: float, claiming: asyncio.Future[Done[Claim]]) -> None:
        if claiming.exception():
            return
        claimed = claiming.result().value
        for assignment in claimed.assignments:
            self._start(assignment, asked_at)
        for attempt in claimed.to_kill:
            if attempt in self._running:
                self.services.worker.kill(job_id(attempt))

    def _start(self, assignment: Assignment, asked_at: float) -> None:
        attempt = (assignment.instance.id, assignment.instance.attempts)
        self._running[attempt] = asyncio.create_task(self._run(attempt, assignment, asked_at))
        if self._terms and (self._renewing is None or self._renewing.done()):
            self._renewing = asyncio.create_task(self._keep_renewing(self._terms))

    async def _run(self, attempt: AttemptId, assignment: Assignment, asked_at: float) -> None:
        services, written = self.services, LogWriter(self.services.reads, *attempt)
        try:
            job = await self._job_for(assignment)
            if self._terms:
                held_at = self._renewed_at.get(attempt, asked_at)  # its job may have taken long
                job = replace(job, lease_until=held_at + self._terms.worker_gives_up_after)
            result = await services.worker.run(job, written.append)
        except Exception as error:
            result = result_of_error(error)
        self._unreported[attempt] = report_of(attempt[1], result, written.digest, written.size)
        del self._running[attempt]
        services.signals.publish(services.signals.head, [_ATTEMPT_ENDED])

    async def _job_for(self, assignment: Assignment) -> Job:
        """It waits for a database that is away: an attempt that never ran should not fail."""
        while True:
            try:
                await self._require_isolation()
                return await job_for(self.services, assignment)
            except Unavailable:
                if not self._slots:  # the server is stopping
                    raise
                await asyncio.sleep(PAUSE_AFTER_FAILURE)

    async def _keep_renewing(self, terms: Terms) -> None:
        while self._running or self._unreported:
            await asyncio.sleep(terms.renew_every)
            held, asked_at = [*self._running, *self._unreported], time.monotonic()
            try:
                await self.services.reads.urgent.run(partial(renew, attempts=held))
            except Exception as error:
                log.warning("Leases were not renewed: %s", error)
                continue
            self._renewed_at = dict.fromkeys(held, asked_at)
            for attempt in held:
                self.services.worker.renew(job_id(attempt), asked_at + terms.worker_gives_up_after)

    async def _require_isolation(self) -> None:
        reads = self.services.reads.urgent
        if not self.services.worker.sandboxed and await reads.run(count_users) > 1:
            raise Forbidden(
                "This machine cannot keep tasks away from the data folder, so they run only while "
                "the installation has one user. Use Linux with user namespaces."
            )

    def _submit(self, handle: Callable[..., T], *arguments: object) -> asyncio.Future[Done[T]]:
        def run(work: Work) -> T:
            return handle(work, *arguments)

        return self.services.bus.submit(Command(WORKER, run))

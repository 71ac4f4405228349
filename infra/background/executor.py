"""Between the ledger and the local worker: report what has ended, claim what is queued, run it."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from commands.instances.assignments import Assignment
from commands.instances.dispatch import AttemptId, claim, report
from commands.work import Work
from domain.access.actors import WORKER
from domain.instances.cursors import DUE
from domain.instances.decisions import Report
from domain.instances.instance import QUEUE, RUNNING
from domain.kernel.errors import Unavailable
from infra.attempts import Attempts
from infra.background.service import Service
from infra.ledger.batch import Command, Done, T
from infra.services import Services

log = logging.getLogger(__name__)

_ATTEMPT_ENDED = "attempt_ended"


class Executor(Service):
    topics = (QUEUE.name, RUNNING.name, DUE.name, _ATTEMPT_ENDED)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._bus, self._signals = services.bus, services.signals
        self._attempts = Attempts(services.worker, services.reads, services.vault)
        self._name, self._slots = services.seat, services.settings.slots
        self._running: dict[AttemptId, asyncio.Task[None]] = {}
        self._unreported: dict[AttemptId, Report] = {}
        self._settled_at = -1

    async def run_once(self) -> float | None:
        """Results and the next claim share a commit, so a hop along a chain costs just one."""
        if not self._unreported and self._signals.head == self._settled_at:
            return None  # woken by its own last commit
        ended = dict(self._unreported)
        reports = [
            self._submit(partial(report, instance_id=i, result=r)) for (i, _), r in ended.items()
        ]
        alive = {*self._running, *ended}
        claiming = self._submit(partial(claim, worker=self._name, slots=self._slots, alive=alive))
        *outcomes, _ = await asyncio.gather(*reports, claiming, return_exceptions=True)
        for attempt, outcome in zip(ended, outcomes, strict=True):
            self._after_report(attempt, outcome)
        claimed = claiming.result()
        for assignment in claimed.value.assignments:
            attempt = (assignment.instance.id, assignment.instance.attempts)
            self._running[attempt] = asyncio.create_task(self._run(attempt, assignment))
        for attempt in claimed.value.to_kill:
            self._attempts.kill(attempt)
        again = claimed.value.ask_again or self._unreported
        self._settled_at = -1 if again else claimed.position
        return 0 if again else None

    async def stop(self) -> None:
        """Kill what still runs, and record it as lost, so that its retries apply."""
        self._slots, self._settled_at = 0, -1
        for attempt in self._running:
            self._attempts.kill(attempt)
        await asyncio.gather(*self._running.values())
        for attempt, result in self._unreported.items():
            if result.ending == "killed":
                message = "The server stopped while it was running."
                self._unreported[attempt] = result._replace(ending="lost", message=message)
        try:
            await self.run_once()
        except Unavailable:
            log.warning("Some results could not be recorded; the next start finds them lost.")

    async def _run(self, attempt: AttemptId, assignment: Assignment) -> None:
        self._unreported[attempt] = await self._attempts.run(assignment)
        del self._running[attempt]
        self._signals.publish(self._signals.head, [_ATTEMPT_ENDED])

    def _after_report(self, attempt: AttemptId, outcome: object) -> None:
        """A result is sent until acknowledged. One that cannot be stored fails its attempt."""
        if isinstance(outcome, Unavailable):
            return
        result = self._unreported.pop(attempt)
        if isinstance(outcome, Exception):
            log.error("The result of %s was refused.", attempt[0], exc_info=outcome)
            if result.outputs is not None:
                message = f"Its result could not be recorded: {outcome}"
                self._unreported[attempt] = Report(result.attempt, "error", message[:2000])

    def _submit(self, handle: Callable[[Work], T]) -> asyncio.Future[Done[T]]:
        return self._bus.submit(Command(WORKER, handle))

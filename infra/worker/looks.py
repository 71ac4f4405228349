"""An agent's waits and watches. They take no slot, no lease of their own and no spool: a look
changes nothing, so whatever is lost is simply handed out and looked for again.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Protocol

from infra.worker.agent import RETRY_PAUSE, NoAnswer, Rejected
from infra.worker.jobs import Finding, Job
from infra.worker.protocol import Roll

log = logging.getLogger(__name__)

MOST_FINDINGS_AT_ONCE = 20

OnFinding = Callable[[Finding], None]


class LookingBackend(Protocol):
    def look(self, job: Job, on_finding: OnFinding) -> None:
        """Until a finding has a result, or it is dropped. It neither waits nor raises."""

    def drop(self, job_id: str) -> None: ...


class Looks:
    def __init__(
        self, backend: LookingBackend, tell: Callable[[list[Finding]], Awaitable[None]]
    ) -> None:
        self._backend, self._tell = backend, tell
        self._looking: set[str] = set()
        self._untold: list[Finding] = []
        self._telling: asyncio.Task[None] | None = None

    @property
    def held(self) -> set[str]:
        return self._looking | {finding.job_id for finding in self._untold}

    def follow(self, roll: Roll) -> None:
        for job_id in roll.drop:
            self._looking.discard(job_id)
            self._backend.drop(job_id)
        for job in roll.start:
            if job.id not in self._looking:
                self._looking.add(job.id)
                self._backend.look(job, self._found)

    def drop_all(self) -> None:
        self.follow(Roll([], [*self._looking]))
        self._untold = []
        if self._telling:
            self._telling.cancel()
        self._telling = None

    def _found(self, finding: Finding) -> None:
        if finding.result:
            self._looking.discard(finding.job_id)
        self._untold.append(finding)
        if self._telling is None or self._telling.done():
            self._telling = asyncio.create_task(self._tell_all())

    async def _tell_all(self) -> None:
        while some := self._untold[:MOST_FINDINGS_AT_ONCE]:
            try:
                await self._tell(some)
            except NoAnswer:
                await asyncio.sleep(RETRY_PAUSE)
                continue
            except Rejected as error:
                log.warning("%s", error)
                self.follow(Roll([], [finding.job_id for finding in some]))  # to begin again
            del self._untold[: len(some)]

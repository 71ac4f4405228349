"""The backend for jobs that name an image. It hands all others to the sandbox."""

import asyncio
import os
import shlex
import shutil
import time
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from subprocess import DEVNULL
from typing import NamedTuple, Self

from infra.worker.agent import OnLog
from infra.worker.jobs import Job, Reported, Result
from infra.worker.process_backend import ProcessBackend

_LAUNCHER = "infra.worker.containers.launcher"
_KILLED = Result.without_exit("killed", "The task was killed.")
_REMOVAL_SECONDS = 30


class ContainerSettings(NamedTuple):
    """The worker's, each as the words of a command."""

    runtime: str = ""
    options: str = ""

    def command(self) -> list[str] | None:
        candidates = [shlex.split(self.runtime)] if self.runtime else [["podman"], ["docker"]]
        found = ([path, *rest] for name, *rest in candidates if (path := shutil.which(name)))
        return next(found, None)


@dataclass
class _Contained:
    job: Job
    backend: ProcessBackend | None = None  # that runs its present step
    is_killed: bool = False


class ContainerBackend:
    """The runtime's client needs what the sandbox hides, so it runs in an unconfined worker, which
    runs nothing else. That worker keeps the log, the timeout and the lease, as for any task.
    """

    def __init__(self, sandbox: ProcessBackend, settings: ContainerSettings) -> None:
        self._sandbox, self._settings = sandbox, settings
        self._jobs: dict[str, _Contained] = {}
        self._stack = AsyncExitStack()
        self._unconfined: asyncio.Future[ProcessBackend] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._unconfined:
            await asyncio.wait([self._unconfined])
        await self._stack.aclose()

    def start(self, job: Job) -> None:
        if "image" in job.pins:
            self._jobs[job.id] = _Contained(job)
        else:
            self._sandbox.start(job)

    async def attach(self, job_id: str, on_log: OnLog) -> Result:
        if job_id not in self._jobs:
            return await self._sandbox.attach(job_id, on_log)
        try:
            return await self._run(self._jobs[job_id], on_log)
        finally:
            del self._jobs[job_id]

    def kill(self, job_id: str) -> None:
        if contained := self._jobs.get(job_id):
            contained.is_killed = True
        self._backend_of(job_id).kill(job_id)

    def renew(self, job_id: str, until: float) -> None:
        if (contained := self._jobs.get(job_id)) and contained.job.lease_until:
            contained.job = replace(contained.job, lease_until=until)
        self._backend_of(job_id).renew(job_id, until)

    def progress(self, job_id: str) -> Reported | None:
        return self._backend_of(job_id).progress(job_id)

    def _backend_of(self, job_id: str) -> ProcessBackend:
        contained = self._jobs.get(job_id)
        return (contained and contained.backend) or self._sandbox

    async def _run(self, contained: _Contained, on_log: OnLog) -> Result:
        job, began = contained.job, time.monotonic()

        async def step(backend: ProcessBackend, step: Job) -> Result:
            if contained.is_killed:
                return _KILLED
            contained.backend = backend
            backend.start(replace(step, runner=_LAUNCHER, lease_until=contained.job.lease_until))
            return await backend.attach(job.id, on_log)

        if (runtime := self._settings.command()) is None:
            return Result.without_exit("not_started", _what_to_install(self._settings))
        name = f"flowledger-{job.id}-{os.urandom(3).hex()}"
        result = await step(await self._unconfined_worker(), self._launching(job, runtime, name))
        if job.pins["image"] is None:
            return Result.resolving(**result.outputs) if result.succeeded else result
        if result.ending != "exited":
            await _remove(runtime, name)
        if not (job.checks and result.succeeded):
            return result
        # Its rules are the project's SQL, so they are checked in the project's sandbox.
        left = job.timeout and max(job.timeout - (time.monotonic() - began), 0.001)
        checking = replace(job, settings={"outputs": result.outputs}, pins={}, timeout=left)
        return await step(self._sandbox, checking)

    def _launching(self, job: Job, runtime: list[str], name: str) -> Job:
        """The task's parameters and limits are for the container, and not for its launcher."""
        launch = {
            "runtime": runtime,
            "options": shlex.split(self._settings.options),
            "environment": {k: v for k, v in os.environ.items() if not k.startswith("FLOWLEDGER_")},
            "name": name,
            "job": vars(replace(job, files={}, secrets={}, checks=[])),
        }
        files = {f"files/{path}": content for path, content in job.files.items()}
        bare = replace(job, code="", env={}, checks=[], cpu=None, memory=None, pins={})
        return replace(bare, settings=launch, files=files)

    async def _unconfined_worker(self) -> ProcessBackend:
        if self._unconfined is None:
            entering = self._stack.enter_async_context(self._sandbox.unconfined())
            self._unconfined = asyncio.ensure_future(entering)
        return await asyncio.shield(self._unconfined)


async def _remove(runtime: list[str], name: str) -> None:
    """A client that was killed has left its record of the container, which has stopped itself."""
    with suppress(OSError, TimeoutError):
        removal = await asyncio.create_subprocess_exec(
            *runtime, "rm", "--force", name, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
        )
        await asyncio.wait_for(removal.wait(), _REMOVAL_SECONDS)


def _what_to_install(settings: ContainerSettings) -> str:
    if settings.runtime:
        return f"FLOWLEDGER_CONTAINER_RUNTIME is {settings.runtime!r}, which this worker lacks."
    return (
        "A task with an `image` needs Podman or Docker on its worker. Install one there, as with "
        "`apt install podman`."
    )

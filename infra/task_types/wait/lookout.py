"""The lookout's program. Each job is a coroutine, which sleeps between its looks."""

import asyncio
import os
import sys
from dataclasses import asdict
from functools import partial

import uvloop

from infra.system import linux
from infra.task_types.wait.pacing import Pacer
from infra.task_types.wait.waiting import wait, watch
from infra.worker.channel import Channel
from infra.worker.jobs import Finding, Job


class Lookout:
    def __init__(self, channel: Channel) -> None:
        self._channel, self._pacer = channel, Pacer()
        self._jobs: dict[str, asyncio.Task[None]] = {}

    async def serve(self) -> None:
        asyncio.get_running_loop().add_reader(self._channel.socket.fileno(), self._receive)
        await asyncio.Event().wait()

    def _receive(self) -> None:
        if (messages := self._channel.receive()) is None:
            os._exit(0)  # a thread may be stuck in a look
        for message in messages:
            match message:
                case ("look", fields):
                    job = Job(**fields)
                    self._jobs[job.id] = task = asyncio.create_task(self._run(job))
                    task.add_done_callback(partial(self._forget, job.id))
                case ("drop", job_id) if job_id in self._jobs:
                    self._jobs.pop(job_id).cancel()

    async def _run(self, job: Job) -> None:
        self._tell(await (watch if job.type == "watch" else wait)(job, self._pacer, self._tell))

    def _forget(self, job_id: str, task: asyncio.Task[None]) -> None:
        if self._jobs.get(job_id) is task:
            del self._jobs[job_id]

    def _tell(self, finding: Finding) -> None:
        self._channel.send("found", asdict(finding))


def main() -> None:
    channel = Channel.from_standard_input()
    channel.socket.setblocking(True)  # the worker never stops reading
    os.chdir("/")
    os.dup2(0, 1)  # what a look prints belongs to no log
    if sys.platform == "linux":
        linux.forbid_inspection()  # it holds the credentials of many tasks
    uvloop.run(Lookout(channel).serve())

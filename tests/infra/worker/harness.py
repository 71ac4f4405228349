import asyncio
import functools
import uuid
from contextlib import suppress

import psutil

from infra.worker.jobs import Job

_OTHER_TESTS = []  # children from before this test, such as the shared server's workers


def in_event_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        _OTHER_TESTS[:] = psutil.Process().children()
        asyncio.run(asyncio.wait_for(test(*arguments, **fixtures), 60))

    return run


def started(worker, job, on_log):
    worker.start(job)
    return worker.attach(job.id, on_log)


class Run:
    """A job under way. Await it for its result."""

    def __init__(self, worker, code, *, type="shell", project="sales", env=None, **options):
        self.job = Job(uuid.uuid4().hex, project, type, code, env or {}, **options)
        self.chunks = []
        self.task = asyncio.create_task(started(worker, self.job, self._on_log))

    def __await__(self):
        return self.task.__await__()

    @property
    def log(self):
        return b"".join(self.chunks).decode()

    async def printed(self, text):
        await until(lambda: text in self.log or self.task.done())
        assert text in self.log
        return self

    async def _on_log(self, chunk):
        self.chunks.append(chunk)


async def log_of(worker, code, **options):
    run = Run(worker, code, **options)
    assert (await run).succeeded, run.log
    return run.log


async def until(condition):
    while not condition():
        await asyncio.sleep(0.005)


def descendants(word, of=None):
    """Those with this word in their command line, the oldest first."""
    found = []
    for process in psutil.Process(of).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            has_word = any(word in argument for argument in process.cmdline())
            if has_word and {process, *process.parents()}.isdisjoint(_OTHER_TESTS):
                found.append(process)
    return found


async def sleepers(count):
    await until(lambda: len(descendants("sleep")) == count)
    return descendants("sleep")

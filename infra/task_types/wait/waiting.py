"""Looking again and again: for a wait until it has found something, and for a watch for ever."""

import asyncio
import math
import time
from collections.abc import Callable
from hashlib import sha256
from typing import TypeVar

from domain.kernel.redaction import redacted
from infra.task_types.storage.listing import File
from infra.task_types.wait.pacing import Pacer
from infra.task_types.wait.targets import Absent, Target, Unreachable, described
from infra.worker.jobs import Finding, Job, Result
from infra.worker.outputs import MAX_MESSAGE_LENGTH
from infra.worker.running import Failed

T = TypeVar("T")
Tell = Callable[[Finding], None]

MOST_ERRORS = 5
"""In a row. By then it is a mistake, and not a passing fault."""
MOST_LINES = 20
LONGEST_LOOK_SECONDS = 600
LAST_LOOK_SECONDS = 5
FILES_A_FINDING = 20


class _Looker:
    """It keeps count of a job's errors, and logs each that is news."""

    def __init__(self, job: Job, pacer: Pacer, tell: Tell) -> None:
        self.target = Target(job)
        self.error: Failed | None = None  # of the last look
        self.errors = 0
        self._pacer, self._tell = pacer, tell
        self._logged: set[str] = set()

    async def look(self, look: Callable[[], T], seconds: float) -> T | None:
        try:
            found = await self._pacer.run(self.target.place, look, seconds)
        except BaseException as error:
            self._pacer.in_background(self.target.cancel)
            if not isinstance(error, Exception):
                raise
            self._note(error)
            return None
        self.error, self.errors = None, 0
        return found

    @property
    def cause(self) -> str:
        return self._plain(str(self.error))[: MAX_MESSAGE_LENGTH - 200]

    def failure(self) -> Finding:
        message = f"{MOST_ERRORS} looks in a row failed. {self.cause}"
        return _end(self.target.job, Result("exited", None, {}, message), message)

    def _note(self, error: Exception) -> None:
        if not isinstance(error, Failed):
            error = Failed(f"{type(error).__name__}: {redacted(str(error))}", str(error))
        may_pass = isinstance(error, Absent | Unreachable)
        self.error, self.errors = error.with_traceback(None), 0 if may_pass else self.errors + 1
        line = self._plain("\n".join(filter(None, [str(error), error.detail])))[:10_000]
        if line not in self._logged and len(self._logged) < MOST_LINES:
            self._logged.add(line)
            self._tell(Finding(self.target.job.id, log=f"{line}\n"))

    def _plain(self, text: str) -> str:
        return _printable(self.target.masked(text)).replace("\0", "")


async def wait(job: Job, pacer: Pacer, tell: Tell) -> Finding:
    """`job.timeout` is what is left of it. Even if none is, there is one last look."""
    deadline = time.monotonic() + (math.inf if job.timeout is None else job.timeout)
    if (seconds := job.settings.get("seconds")) is not None:
        is_in_time = job.timeout is None or seconds <= job.timeout
        await _sleep_until(time.monotonic() + seconds if is_in_time else deadline)
        outputs = {"until": job.settings["until"]}
        return _found(job, outputs, []) if is_in_time else _timed_out(job, "")
    looker = _Looker(job, pacer, tell)
    while True:
        left = max(deadline - time.monotonic(), 0)
        patience = min(left + LAST_LOOK_SECONDS, LONGEST_LOOK_SECONDS)
        if await looker.look(looker.target.look, patience):
            outputs = {name: _printable(text) for name, text in looker.target.outputs.items()}
            if outputs != looker.target.outputs:
                message = f"It found {outputs.get('path', 'a text')}, whose name is not UTF-8."
                return _end(job, Result("exited", None, {}, message), message)
            return _found(job, outputs, looker.target.withheld)
        if looker.errors == MOST_ERRORS:
            return looker.failure()
        if not left or (looker.error and time.monotonic() >= deadline):
            break
        await _sleep_until(min(time.monotonic() + job.settings["every"], deadline))
    if looker.error is None or isinstance(looker.error, Absent):
        return _timed_out(job, f" {looker.cause}" if looker.error else "")
    # Nobody knows that it is absent, so `on_timeout` must not pass it over.
    message = f"Its timeout has passed, and the last look failed. {looker.cause}"
    return _end(job, Result("exited", None, {}, message), message)


async def watch(job: Job, pacer: Pacer, tell: Tell) -> Finding:
    """It tells of every file again after a restart. The server knows which it has sent."""
    looker, before, told = _Looker(job, pacer, tell), set[File](), set[File]()
    has_looked = False
    while True:
        if (files := await looker.look(looker.target.files, LONGEST_LOOK_SECONDS)) is not None:
            if not has_looked:  # which resolves the alert of an earlier job's failure
                tell(Finding(job.id))
                has_looked = True
            settled = before.intersection(files)
            new = sorted(settled - told, key=lambda file: (file.modified, file.path))
            for start in range(0, len(new), FILES_A_FINDING):
                some = new[start : start + FILES_A_FINDING]
                tell(Finding(job.id, files=[_told(file, looker.target) for file in some]))
            before, told = set(files), settled
        elif looker.errors == MOST_ERRORS:
            return looker.failure()
        await _sleep_until(time.monotonic() + job.settings["every"])


def _told(file: File, target: Target) -> dict[str, str]:
    """A local ETag changes with the file's owner and mode too, which make no new file."""
    version = file.etag if target.source else file.modified.isoformat()
    identity = f"{file.path}\0{file.size}\0{version}".encode(errors="backslashreplace")
    fields = {name: _printable(text) for name, text in described(file).items()}
    return fields | {"id": f"file-{sha256(identity).hexdigest()[:32]}"}


def _printable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


async def _sleep_until(moment: float) -> None:
    while (left := moment - time.monotonic()) > 0:  # the loop's clock is coarser
        await asyncio.sleep(max(left, 0.001))


def _found(job: Job, outputs: dict[str, str], withheld: list[str]) -> Finding:
    line = f"Found {outputs['path']}." if "path" in job.settings else "The wait is over."
    return _end(job, Result("exited", 0, outputs, None, withheld=withheld), line)


def _timed_out(job: Job, more: str) -> Finding:
    what = f"Nothing was at {job.settings['path']}" if "path" in job.settings else "It still waited"
    message = f"{what} when its timeout passed.{more}"[:MAX_MESSAGE_LENGTH]
    return _end(job, Result.without_exit("timed_out", message), message)


def _end(job: Job, result: Result, line: str) -> Finding:
    return Finding(job.id, result, f"{line}\n")

"""The worker's program: it forks the worker proper, and clears up however that ends.

    agent ── keeper ── worker ── tasks

Whichever of the two survives the other ends the tasks. Both hold the socket to the agent, so the
agent sees its end only once the tasks are gone.
"""

import gc
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from infra.system import linux
from infra.worker import process_tree, sandbox, scratch
from infra.worker.channel import Channel
from infra.worker.placeholders import Placeholders
from infra.worker.runner import Runner
from infra.worker.settings import WorkerSettings


def main() -> None:
    settings = WorkerSettings.from_argument(sys.argv[1])
    server, channel = os.getppid(), Channel.from_standard_input()
    marks = process_tree.reserve_marks()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # process 1 gets only the signals that it handles
    with _reporting_failure(channel):
        sandbox.before_fork(settings)
    gc.freeze()  # so that collections do not copy the pages that the two processes share
    _adopt_orphans()
    lifeline, keepers_end = os.pipe()
    if worker := os.fork():
        with Placeholders(Path(settings.mounts.home)).held() if settings.mounts else nullcontext():
            os.waitpid(worker, 0)
            _clear_up(settings, marks)
            _wait_while_dying(server)
        if os.getppid() != server:  # it cannot remove the folder that holds all workers' folders
            with suppress(OSError):
                Path(settings.folder).parent.rmdir()
    else:
        os.close(keepers_end)
        _work(channel, lifeline, settings, marks)
    os._exit(0)


def _work(channel: Channel, lifeline: int, settings: WorkerSettings, marks: range) -> None:
    with _reporting_failure(channel):
        sandboxed = sandbox.after_fork(settings)
    _adopt_orphans()
    if settings.isolation != "namespaces":  # there, the kernel ends all tasks along with us
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    if sys.platform == "linux":
        linux.forbid_inspection()
    channel.send("ready", sandboxed)
    try:
        Runner(channel, settings, marks).serve(lifeline)
    finally:
        _clear_up(settings, marks)


@contextmanager
def _reporting_failure(channel: Channel) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        channel.send("unconfined", str(error))
        os._exit(1)


def _wait_while_dying(parent: int) -> None:
    """A killed process has no command line, and may close our socket before it drops its locks."""
    with suppress(OSError):
        while os.getppid() == parent and not Path(f"/proc/{parent}/cmdline").read_bytes():
            time.sleep(0.005)


def _adopt_orphans() -> None:
    if sys.platform == "linux":
        linux.adopt_orphans()


def _clear_up(settings: WorkerSettings, marks: range) -> None:
    while survivors := list(process_tree.marked(marks)):
        for pid in survivors:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if not list(process_tree.reap()):
            time.sleep(0.005)
    scratch.remove(settings.folder)

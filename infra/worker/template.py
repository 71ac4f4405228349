"""A template's program: it imports one task type's running half, and forks for each attempt.

    worker ── template ── attempts

Importing a database library takes 300 ms, and a fork 2 ms. A template never reads a job, so no
attempt finds the secrets of an earlier one in its memory.
"""

import gc
import json
import marshal
import os
import select
import signal
import socket
import sys
import traceback
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from domain.continuous.restarts import HALTED
from domain.kernel.redaction import redacted
from infra.worker import process_tree
from infra.worker.channel import Channel
from infra.worker.jobs import Job
from infra.worker.outputs import MAX_MESSAGE_LENGTH, Outcome
from infra.worker.running import Failed, Halted, Killed, RunningTask

_LONGEST_REQUEST_BYTES = 64 * 1024
_SEE_THE_LOG = "The log has the details."


def main() -> None:
    module, channel = sys.argv[1], Channel.from_standard_input()
    channel.socket.setblocking(True)  # the worker never stops reading
    os.chdir("/")
    child_ended, marks = process_tree.pipe_for_sigchld(), dict[int, int]()
    while True:
        ready = select.select([channel.socket.fileno(), child_ended], [], [])[0]
        if child_ended in ready:
            os.read(child_ended, 4096)
            for pid, code in process_tree.reap():
                if pid in marks:
                    channel.send("exited", marks.pop(pid), code)
        if channel.socket.fileno() in ready:
            request, descriptors, *_ = socket.recv_fds(channel.socket, _LONGEST_REQUEST_BYTES, 2)
            if not request:
                return
            mark, schemes = marshal.loads(request)
            for scheme in (None, *schemes):
                _warm_up(module, scheme)
            if (pid := os.fork()) == 0:
                try:
                    channel.socket.close()
                    os._exit(_attempt(module, mark, *descriptors))
                finally:
                    os._exit(1)
            with suppress(OSError):  # the child does so too: either may come first
                os.setpgid(pid, pid)
            for descriptor in descriptors:
                os.close(descriptor)
            marks[pid] = mark
            channel.send("forked", mark, pid)


@cache
def _warm_up(module: str, scheme: str | None) -> None:
    with suppress(Exception):  # the attempt meets the same error, and has a log for it
        loaded = import_module(module)
        if scheme:
            loaded.warm_up(scheme)
    gc.freeze()  # so that an attempt's collections do not copy the pages that it shares


def _attempt(module: str, mark: int, order: int, log: int) -> int:
    os.setpgid(0, 0)
    process_tree.take_mark(mark)
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Read only now: from here on the worker can find us, and before it could empty the order.
    fields, env, folder, outcome_file, cores = marshal.loads(
        os.pread(order, os.fstat(order).st_size, 0)
    )
    for stream in (1, 2):
        os.dup2(log, stream)
    os.close(order)
    os.close(log)
    os.chdir(folder)
    os.environ.update(env)
    if cores:
        os.sched_setaffinity(0, cores)
    task = RunningTask(Job(**fields))
    status, message = _run(module, task)
    if message is not None:
        message = task.masked(message)[:MAX_MESSAGE_LENGTH]
    outcome = Outcome(task.outputs, message, task.withheld, task.files_read, task.columns)
    Path(outcome_file).write_text(json.dumps(outcome))
    return status


def _run(module: str, task: RunningTask) -> tuple[int, str | None]:
    """Its exit status, and why it failed, if it did."""
    try:
        import_module(module).run(task)
    except Killed:
        return 1, "The task was ended by signal 15 (Terminated)."
    except Failed as failure:
        print(*filter(None, [failure, failure.detail]), sep="\n")
        status = HALTED if isinstance(failure, Halted) else failure.status
        return status, f"{failure}\n{_SEE_THE_LOG}" if failure.detail else str(failure)
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        return 1, f"{type(error).__name__}: {redacted(str(error))}\n{_SEE_THE_LOG}"
    return 0, None

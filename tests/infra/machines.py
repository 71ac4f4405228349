"""Running a program as it would run on another kind of machine, and watching its processes."""

import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache

import psutil
import pytest

from infra.system.processes import PROGRAM_ROOT
from tests.infra import imitate


@contextmanager
def program(machine, script, *arguments):
    """A Python script in a process group of its own, with pipes for its input and output."""
    require(machine)
    with subprocess.Popen(
        [*_prefix(machine), sys.executable, "-u", "-c", script, *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=PROGRAM_ROOT,
        process_group=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def require(machine):
    if not _can_imitate(machine):
        pytest.skip(f"Imitating '{machine}' needs user namespaces, and perhaps root.")


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.005)


def living(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def _prefix(machine):
    return (
        [] if machine == imitate.THIS_MACHINE else [sys.executable, "-m", imitate.__name__, machine]
    )


@cache
def _can_imitate(machine):
    trial = subprocess.run([*_prefix(machine), "true"], cwd=PROGRAM_ROOT, capture_output=True)
    return trial.returncode == 0

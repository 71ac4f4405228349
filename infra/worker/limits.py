"""CPU and memory limits, as far as Linux lets a process without privileges set them."""

import itertools
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_turns = itertools.count()


def cores_for(cpu: float | None) -> list[int] | None:
    """So many cores, rounded up. The cores take turns."""
    if cpu is None or sys.platform != "linux":
        return None
    cores = sorted(os.sched_getaffinity(0))
    count = max(1, math.ceil(min(cpu, len(cores))))
    return [cores[next(_turns) % len(cores)] for _ in range(count)]


@contextmanager
def on_cores(cores: list[int] | None) -> Iterator[None]:
    """Processes started inside keep to these cores."""
    if cores is None:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def exceeds_memory(pids: list[int], limit: int) -> bool:
    """We measure because an rlimit counts address space, of which a JVM reserves gigabytes.

    Resident size is cheap to read but counts shared pages in every process, so the costly
    proportional size has the last word.
    """
    return all(
        sum(_bytes(pid, file, field) for pid in pids) > limit
        for file, field in (("status", b"\nVmRSS:"), ("smaps_rollup", b"\nPss:"))
    )


def _bytes(pid: int, file: str, field: bytes) -> int:
    try:
        rest = Path(f"/proc/{pid}/{file}").read_bytes().partition(field)[2]
    except OSError:
        return 0
    return int(rest.split(maxsplit=1)[0]) * 1024 if rest else 0

"""When a graph of work will be done, and which chain of it decides that."""

from collections.abc import Hashable, Mapping, Sequence
from datetime import datetime, timedelta
from graphlib import TopologicalSorter
from typing import NamedTuple, TypeVar

K = TypeVar("K", bound=Hashable)


class Job(NamedTuple):
    earliest: datetime
    """It starts no sooner, whatever it waits for."""
    duration: timedelta = timedelta(0)
    obstacle: str | None = None
    """Why it will not finish unless someone acts."""


def critical_path(
    jobs: Mapping[K, Job], after: Mapping[K, Sequence[K]], goals: Sequence[K]
) -> list[tuple[K, datetime | None]]:
    """The chain that ends in the last goal to finish, with each job's finish; None is never."""
    finish: dict[K, datetime | None] = {}
    held_up_by: dict[K, K] = {}

    def lateness(key: K) -> float:
        return at.timestamp() if (at := finish[key]) else float("inf")

    for key in TopologicalSorter({key: after.get(key, ()) for key in jobs}).static_order():
        job = jobs[key]
        start = None if job.obstacle else job.earliest
        if start and after.get(key):
            last = max(after[key], key=lateness)
            if lateness(last) >= start.timestamp():
                held_up_by[key], start = last, finish[last]
        finish[key] = start + job.duration if start else None

    path = [max(goals, key=lateness)] if goals else []
    while path and path[-1] in held_up_by:
        path.append(held_up_by[path[-1]])
    return [(key, finish[key]) for key in reversed(path)]

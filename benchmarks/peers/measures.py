"""What is measured, and what a system has to provide to be measured."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchmarks.peers.service import Service


class Measure(NamedTuple):
    name: str
    unit: str

    def lead(self, ours: float, theirs: float) -> float:
        """Above 1 when ours is the better figure."""
        return ours / theirs if self.unit.endswith("/s") else theirs / ours


HOP = Measure("Chain of 40, a hop", "ms")
FAN = Measure("1 → 200 → 1", "tasks/s")
BACKFILL = Measure("Backfill of 30 days × 10 tasks", "tasks/s")
EVENT = Measure("Outside event to task start", "ms")
WRITE_RATE = Measure("Write over HTTP, 16 clients", "writes/s")
WRITE = Measure("Write over HTTP, 1 client", "ms")
INSTANCES = Measure("Read 50 instances", "ms")
AUDIT = Measure("Read 50 audit entries", "ms")
START = Measure("Start on an empty database", "s")
MEMORY = Measure("Idle memory without PostgreSQL", "MB")

MEASURES = [HOP, FAN, BACKFILL, EVENT, WRITE_RATE, WRITE, INSTANCES, AUDIT, START, MEMORY]

Workloads = Mapping[Measure, Callable[[], float]]


class Place(NamedTuple):
    """An empty folder and an empty database, for one start of one system."""

    folder: Path
    database_url: str


@dataclass(frozen=True)
class System:
    name: str
    version: str
    start: Callable[[Place], AbstractContextManager[tuple[Service, Workloads]]]
    has_footprint: bool = True
    """Whether its start and its memory are figures of their own."""
    warm_up: tuple[Measure, ...] = tuple(MEASURES)
    targets: Mapping[Measure, float] = field(default_factory=dict)
    """The leads over it that Flowledger should have."""

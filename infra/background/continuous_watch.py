"""Acting on what continuous tasks report: releasing those that wait for them, having their WAL
measured, alerting, and trimming their logs. Each step is idempotent, so every server takes it.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from functools import partial

from commands.alerts.raising import raise_once
from commands.continuous.mirrors import measure, note_passed
from commands.work import Work
from domain.access.actors import SYSTEM
from domain.continuous.health import needs_measuring, new_sightings, released_by
from domain.continuous.progress import Progress
from domain.continuous.supervisor import SUPERVISORS, Supervisor
from domain.instances.instance import Instance
from domain.reader import Reader
from domain.tasks.task import Task
from infra.background.service import Service
from infra.ledger.batch import Command
from infra.server.monitoring.metrics import Sample, metric
from infra.server.progress import supervised, trim_log
from infra.server.services import Services
from projections.tables import Connection

INTERVAL = 0.5
TRIM_EVERY = 5.0

Act = Callable[[Work], None]


class ContinuousWatch(Service):
    topics = (SUPERVISORS.name,)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._trim_at = 0.0
        self._untrimmed: set[str] = set()

    async def run_once(self) -> float | None:
        acts = await self.services.reads.run(self._look)
        # One that is refused must not keep the others from their turn.
        done = [self.services.bus.submit(Command(SYSTEM, act)) for act in acts or ()]
        await asyncio.gather(*done)
        return None if acts is None else INTERVAL

    def _look(self, connection: Connection) -> list[Act] | None:
        """None if no task is continuous."""
        with self.services.reads.reader(connection, SYSTEM) as reader:
            found = list(supervised(connection, reader))
            acts = [act for each in found for act in _called_for(reader, *each)]
        self._untrimmed |= {supervisor.instance for supervisor, _ in found}
        if not found or time.monotonic() >= self._trim_at:
            while self._untrimmed:
                trim_log(connection, self._untrimmed.pop())
            self._trim_at = time.monotonic() + TRIM_EVERY if found else 0
        return acts if found else None


def _called_for(reader: Reader, supervisor: Supervisor, progress: Progress) -> Iterator[Act]:
    if released_by(reader, supervisor, progress):
        yield partial(note_passed, seen=supervisor, progress=progress)
    if needs_measuring(reader, supervisor, progress):
        yield partial(measure, id=supervisor.id, progress=progress)
    for sighting in new_sightings(reader, supervisor, progress):
        yield partial(raise_once, sighting=sighting)


def _each(services: Services, connection: Connection) -> Iterator[tuple[Instance, Progress, str]]:
    with services.reads.reader(connection, SYSTEM) as reader:
        for supervisor, progress in supervised(connection, reader):
            if (task := reader.load(Task, supervisor.task_id)).is_continuous:
                yield reader.load(Instance, supervisor.instance), progress, task.name


@metric("continuous_up", "1 while a continuous task is running.", "project", "task")
def up(services: Services, connection: Connection) -> Iterator[Sample]:
    for instance, _, task in _each(services, connection):
        yield int(instance.state == "running"), instance.project, task


@metric("continuous_lag_seconds", "How far a continuous task is behind.", "project", "task")
def lag(services: Services, connection: Connection) -> Iterator[Sample]:
    for instance, progress, task in _each(services, connection):
        if progress.lag_seconds is not None:
            yield progress.lag_seconds, instance.project, task


@metric("continuous_wal_bytes", "The WAL that a mirror holds in its source.", "project", "task")
def wal(services: Services, connection: Connection) -> Iterator[Sample]:
    for instance, progress, task in _each(services, connection):
        if progress.wal_bytes is not None:
            yield progress.wal_bytes, instance.project, task


@metric("continuous_rows_total", "Rows written by the latest attempt.", "project", "task", "table")
def rows(services: Services, connection: Connection) -> Iterator[Sample]:
    for instance, progress, task in _each(services, connection):
        yield from ((count, instance.project, task, name) for name, count in progress.rows.items())

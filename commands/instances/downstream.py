"""Which instances rest on a given one."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta

from commands.instances.needs import ticks_in_window
from commands.instances.versions import history_of
from commands.tasks.lookup import dependants_of
from commands.work import Reader
from domain.instances.cursors import tick_after, tick_before
from domain.instances.instance import ON_TICKS, SLOTS, Instance, run_slot, tick_slot
from domain.schedules.history import ScheduleHistory
from domain.tasks.edges import Edge
from domain.tasks.task import Task

MOST_EMPTY_WINDOWS = 5000


def downstream_of(reader: Reader, instance: Instance) -> Iterator[Instance]:
    if (task := reader.get(Task, instance.task_id)) is None or task.live is None:
        return
    for dependant in dependants_of(reader, task):
        assert dependant.live
        for edge, id in dependant.live.upstreams():
            if id in (task.id, task.live.inherited.workflow_id):
                for slot in _slots(reader, instance, task, dependant, edge):
                    standings = [s for s in reader.scan(SLOTS, slot) if s.outcome != "skipped"]
                    own_run = [s for s in standings if s.run == instance.run]
                    if standings:
                        yield reader.load(Instance, (own_run or standings)[-1].instance)


def _slots(
    reader: Reader, instance: Instance, task: Task, dependant: Task, edge: Edge
) -> Iterator[str]:
    if instance.kind not in ON_TICKS:
        if edge.binds_within_a_run:
            yield run_slot(instance.run, dependant.id)
        return
    if not (dependant.live and dependant.eras and task.eras):
        return
    tick, history, version = instance.scheduled_at, history_of(reader, dependant), dependant.live

    def walk(
        step: Callable[[ScheduleHistory, datetime], datetime | None], at: datetime
    ) -> Iterator[str]:
        """Windows move with their tick, so a walk ends at the first that has passed ours."""
        empty = 0
        while empty < MOST_EMPTY_WINDOWS and (following := step(history, at)):
            at, forward = following, following > at
            window = ticks_in_window(reader, edge, dependant.project, version, at, task)
            empty += not window
            if tick in window:
                yield tick_slot(dependant.id, at)
            elif window and (window[0] > tick if forward else window[-1] < tick):
                return

    yield from walk(tick_before, tick)
    yield from walk(tick_after, tick - timedelta(microseconds=1))

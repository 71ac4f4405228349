"""Fetching in a few round trips what placing many instances is about to read one by one."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from commands.instances.needs import ticks_in_window
from commands.instances.versions import history_of
from commands.work import Reader
from domain.instances.cursors import CURSORS, GAPS, tick_before
from domain.instances.instance import SLOTS, Instance, tick_slot
from domain.runs.run import Run
from domain.schedules.windows import Range
from domain.tasks.task import Task


def warm_instances(reader: Reader, instances: Sequence[Instance]) -> None:
    ticking = [each for each in instances if each.kind == "scheduled"]
    reader.load_all(Run, {each.run for each in instances})
    tasks = reader.load_all(Task, (each.task_id for each in ticking))
    warm_needs(reader, zip(tasks, (each.scheduled_at for each in ticking), strict=True))


def warm_needs(reader: Reader, ticks: Iterable[tuple[Task, datetime]]) -> None:
    """The upstreams of these tasks' production versions, and their slots."""
    due = [(task, task.live, at) for task, at in ticks if task.live and at <= reader.now]
    edges = [
        (task.project, live, at, edge, id)
        for task, live, at in due
        for edge, id in live.upstreams()
        if edge.task
    ]
    upstreams = {task.id: task for task in reader.load_all(Task, {id for *_, id in edges})}
    ordered = [each for each in due if each[1].definition.self_dependency == "ordered"]
    slots = [
        tick_slot(task.id, tick)
        for task, _, at in ordered
        if task.eras and (tick := tick_before(history_of(reader, task), at))
    ]
    for project, live, at, edge, id in edges:
        if (upstream := upstreams[id]).eras and not isinstance(edge.window, Range):
            is_alike = upstream.eras[-1].schedule == live.inherited.schedule
            in_step = is_alike and edge.window != "previous"
            window = [at] if in_step else ticks_in_window(reader, edge, project, live, at, upstream)
            slots += (tick_slot(id, tick) for tick in window[-1:])
    reader.prefetch(SLOTS, slots)
    reader.prefetch(CURSORS, [*upstreams, *(task.id for task, _, _ in ordered)])
    reader.prefetch(GAPS, (t.id for t, live, _ in ordered if live.definition.catch_up != "all"))

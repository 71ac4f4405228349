"""Fetching in a few round trips what placing many instances is about to read one by one."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime

from commands.instances.faults import STEPS_A_TURN
from domain.instances.cursors import CURSORS, GAPS, Cursor, tick_before
from domain.instances.instance import EXPECTANT, STATUSES, WAITERS, Instance, tick_key
from domain.reader import OverBudget, Reader
from domain.runs.run import SCHEDULED_RUNS, Run
from domain.schedules.windows import Range
from domain.scheduling.needs import ticks_in_window
from domain.scheduling.versions import history_of
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow


def warm_ticks(reader: Reader, due: Sequence[Cursor]) -> list[tuple[Task, Cursor]]:
    pairs = list(zip(reader.load_all(Task, (cursor.task_id for cursor in due)), due, strict=True))
    homes = {id for task, _ in pairs for id in (task.workflow_id, task.live_workflow_id) if id}
    reader.load_all(Workflow, homes)
    for index in (STATUSES, WAITERS):
        reader.prefetch(index, ((cursor.task_id, cursor.tick) for cursor in due))
    runs = {(id, cursor.tick) for task, cursor in pairs if (id := task.live_workflow_id)}
    reader.prefetch(SCHEDULED_RUNS, runs)
    may_skip = (t.id for t, _ in pairs if t.live and t.live.definition.catch_up != "all")
    reader.prefetch(EXPECTANT, may_skip)
    warm_needs(reader, ((task, datetime.fromisoformat(cursor.tick)) for task, cursor in pairs))
    return pairs


def warm_instances(reader: Reader, instances: Sequence[Instance]) -> None:
    ticking = [each for each in instances if each.kind == "scheduled"]
    reader.load_all(Run, {each.run for each in instances})
    tasks = reader.load_all(Task, (each.task_id for each in ticking))
    warm_needs(reader, zip(tasks, (each.scheduled_at for each in ticking), strict=True))


def warm_needs(reader: Reader, ticks: Iterable[tuple[Task, datetime]]) -> None:
    """The upstreams of these tasks' production versions, and their statuses, up to a budget."""
    with suppress(OverBudget), reader.budget(STEPS_A_TURN // 2):
        _warm_needs(reader, ticks)


def _warm_needs(reader: Reader, ticks: Iterable[tuple[Task, datetime]]) -> None:
    due = [(task, task.live, at) for task, at in ticks if task.live and at <= reader.now]
    reader.spend(sum(len(live.definition.after) for _, live, _ in due))
    edges = [
        (task.project, live, at, edge, id)
        for task, live, at in due
        for edge, id in live.upstreams()
        if edge.task
    ]
    upstreams = {task.id: task for task in reader.load_all(Task, {id for *_, id in edges})}
    ordered = [each for each in due if each[1].definition.self_dependency == "ordered"]
    keys = [
        tick_key(task.id, tick)
        for task, _, at in ordered
        if task.eras and (tick := tick_before(history_of(reader, task), at))
    ]
    for project, live, at, edge, id in edges:
        if (upstream := upstreams[id]).eras and not isinstance(edge.window, Range):
            is_alike = upstream.eras[-1].schedule == live.inherited.schedule
            in_step = is_alike and edge.window != "previous"
            window = [at] if in_step else ticks_in_window(reader, edge, project, live, at, upstream)
            keys += (tick_key(id, tick) for tick in window[-1:])
    reader.prefetch(STATUSES, keys)
    reader.prefetch(CURSORS, [*upstreams, *(task.id for task, _, _ in ordered)])
    reader.prefetch(GAPS, (t.id for t, live, _ in ordered if live.definition.catch_up != "all"))

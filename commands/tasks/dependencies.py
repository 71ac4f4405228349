"""A task's dependencies as people look at them: its graph, and what one of its ticks waits for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from commands.access.authorization import may_read, project_of
from commands.instances.versions import history_of, timetable_of
from commands.tasks.candidates import candidate
from commands.tasks.lookup import production_tasks, visible_name
from commands.work import Reader
from domain.instances.cursors import tick_before
from domain.kernel.errors import NotFound
from domain.kernel.model import Model
from domain.schedules.history import ScheduleHistory
from domain.schedules.windows import expected_ticks
from domain.tasks.edges import Edge
from domain.tasks.task import DEPENDANTS, MENTIONS, Task
from domain.tasks.versions import Submission
from domain.workflows.workflow import Workflow

Side = Literal["draft", "production"]


class Upstream(Model):
    task: str
    scheduled_at: datetime


class Link(NamedTuple):
    edge: Edge
    upstream: Task
    downstream: Task


def version_on(reader: Reader, task: Task, side: Side) -> Submission:
    if side == "draft":
        return candidate(reader, project_of(reader, task.project), task, from_draft=True)
    if task.live is None:
        raise NotFound(f"{task.name} is not in production. Ask for view=draft.")
    return task.live


def links_up(reader: Reader, task: Task, side: Side) -> Iterator[Link]:
    """Only to tasks that the actor may see."""
    if side == "production" and not task.live:
        return
    for edge, id in version_on(reader, task, side).upstreams():
        if edge.task:
            upstreams = [reader.load(Task, id)]
        elif side == "production":
            upstreams = production_tasks(reader, id)
        else:
            upstreams = reader.load_all(Task, reader.load(Workflow, id).task_ids)
        yield from (Link(edge, up, task) for up in upstreams if may_read(reader, up.project))


def links_down(reader: Reader, tasks: Sequence[Task], side: Side) -> Iterator[Link]:
    """For many tasks at once, so that a join of thousands is read once and not for each."""
    named: dict[str, list[Task]] = defaultdict(list)
    for task in tasks:
        workflow_id = task.live_workflow_id if side == "production" else task.workflow_id
        for id in filter(None, (task.id, workflow_id)):
            named[id].append(task)
    index = DEPENDANTS if side == "production" else MENTIONS
    reader.prefetch(index, named)
    ids = dict.fromkeys(id for key in named for id in reader.scan(index, key))
    for other in reader.load_all(Task, ids):
        if may_read(reader, other.project):
            for edge, id in version_on(reader, other, side).upstreams():
                yield from (Link(edge, task, other) for task in named.get(id, ()))


def upstream_at(reader: Reader, task: Task, side: Side, at: datetime) -> list[Upstream]:
    """What its instance at that tick would wait for. With no schedule: its peers in a run."""
    version, own_history = version_on(reader, task, side), _history(reader, task, side)
    own = timetable_of(reader, task.project, version.inherited.schedule)
    found: dict[tuple[str, datetime], None] = {}
    for edge, upstream, _ in links_up(reader, task, side):
        name = visible_name(reader, upstream, task.project)
        if own_history is None:
            is_sibling = task.workflow_id and upstream.workflow_id == task.workflow_id
            if is_sibling and edge.binds_within_a_run:
                found[name, at] = None
        elif history := _history(reader, upstream, side):
            found |= {(name, tick): None for tick in expected_ticks(edge.window, own, at, history)}
    is_ordered = version.definition.self_dependency == "ordered"
    if is_ordered and own_history and (before := tick_before(own_history, at)):
        found[task.name, before] = None
    return [Upstream(task=name, scheduled_at=tick) for name, tick in found]


def _history(reader: Reader, task: Task, side: Side) -> ScheduleHistory | None:
    if side == "production":
        return history_of(reader, task) if task.eras else None
    schedule = version_on(reader, task, side).inherited.schedule
    return (
        ScheduleHistory.always(timetable_of(reader, task.project, schedule)) if schedule else None
    )

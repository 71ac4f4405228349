"""What one of a task's ticks waits for, as saved or as in production."""

from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from commands.access.authorization import may_read, project_of
from commands.instances.versions import history_of, timetable_of
from commands.tasks.candidates import candidate
from commands.tasks.lookup import visible_name
from commands.work import Reader
from domain.instances.cursors import tick_before
from domain.kernel.errors import NotFound
from domain.kernel.model import Model
from domain.schedules.history import ScheduleHistory
from domain.schedules.windows import expected_ticks
from domain.tasks.edges import Edge
from domain.tasks.task import LIVE_IN, Task
from domain.tasks.versions import Submission
from domain.workflows.workflow import Workflow

Side = Literal["draft", "production"]


class Upstream(Model):
    task: str
    scheduled_at: datetime


def version_on(reader: Reader, task: Task, side: Side) -> Submission:
    if side == "draft":
        return candidate(reader, project_of(reader, task.project), task, from_draft=True)
    if task.live is None:
        raise NotFound(f"{task.name} is not in production. Ask for view=draft.")
    return task.live


def member_ids(reader: Reader, workflow_id: str, side: Side) -> list[str]:
    if side == "production":
        return list(reader.scan(LIVE_IN, workflow_id))
    return list(reader.load(Workflow, workflow_id).task_ids)


def _upstreams(reader: Reader, version: Submission, side: Side) -> Iterator[tuple[Edge, Task]]:
    """Only those that the actor may see."""
    for edge, id in version.upstreams():
        tasks = reader.load_all(Task, [id] if edge.task else member_ids(reader, id, side))
        yield from ((edge, task) for task in tasks if may_read(reader, task.project))


def upstream_at(reader: Reader, task: Task, side: Side, at: datetime) -> list[Upstream]:
    """What its instance at that tick would wait for. With no schedule: its peers in a run."""
    version, own_history = version_on(reader, task, side), _history(reader, task, side)
    own = timetable_of(reader, task.project, version.inherited.schedule)
    found: dict[tuple[str, datetime], None] = {}
    for edge, upstream in _upstreams(reader, version, side):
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

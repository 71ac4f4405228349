from datetime import datetime
from typing import Any

from commands.access.authorization import project_of
from commands.instances.needs import wait_of
from commands.tasks.lookup import workflow_of
from commands.work import Reader, Work
from domain.instances.events import InstanceCreated
from domain.instances.holds import Hold
from domain.instances.instance import Instance
from domain.runs.run import Run
from domain.tasks.task import Task


def hold_on(reader: Reader, task: Task) -> Hold | None:
    """The freeze that keeps a task from running: its own, its workflow's or its project's."""
    workflow = workflow_of(reader, task)
    return task.hold or (workflow and workflow.hold) or project_of(reader, task.project).hold


def make_instance(work: Work, run: Run, task: Task, at: datetime, **details: Any) -> Instance:
    """An instance of a task's production version."""
    assert task.live
    event = InstanceCreated(
        task=task.name,
        task_id=task.id,
        kind=run.kind,
        run=run.id,
        scheduled_at=at,
        version=task.live.version,
        priority=task.live.definition.priority,
        hold=hold_on(work, task),
        **details,
    )
    return create_placed(work, run.project, event)


def create_placed(work: Work, project: str, event: InstanceCreated) -> Instance:
    """The event says what it waits for, so that it is never queued by mistake."""
    id = work.new_id(Instance)
    if not event.hold and (wait := wait_of(work, Instance.of(id, project, event, work.now, 0))):
        event = event.replace(waits_for=wait)
    return work.create(Instance, id, event, project)

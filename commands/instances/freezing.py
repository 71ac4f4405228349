"""Freezing a task, a workflow or a project holds back its unstarted and future instances."""

from collections.abc import Iterable
from typing import TypeVar

from commands.instances.placing import wait_of
from commands.work import Work, policy
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.instances import decisions
from domain.instances.events import InstanceFailed
from domain.instances.instance import UNSTARTED, Instance
from domain.kernel.aggregates import Change
from domain.projects import project as projects
from domain.projects.project import Project, ProjectFrozen
from domain.reader import Reader
from domain.tasks import decisions as tasks
from domain.tasks.events import TaskFrozen
from domain.tasks.lookup import hold_on, open_task, open_workflow
from domain.tasks.task import LIVE_IN, TASKS_IN, Task
from domain.workflows import workflow as workflows
from domain.workflows.workflow import Workflow, WorkflowFrozen

_UNFREEZABLE = ("debug", "chore")


def freeze_task(work: Work, project: str, reference: str) -> Task:
    task = open_task(work, project, reference, Permission.OPERATE)
    return work.record(task, tasks.freeze(task))


def unfreeze_task(work: Work, project: str, reference: str, overdue: bool = False) -> Task:
    task = open_task(work, project, reference, Permission.OPERATE)
    return _thaw(work, work.record(task, tasks.unfreeze(task, overdue)), overdue)


def freeze_workflow(work: Work, project: str, name: str) -> Workflow:
    workflow = open_workflow(work, project, name, Permission.OPERATE)
    return work.record(workflow, workflows.freeze(workflow))


def unfreeze_workflow(work: Work, project: str, name: str, overdue: bool = False) -> Workflow:
    workflow = open_workflow(work, project, name, Permission.OPERATE)
    return _thaw(work, work.record(workflow, workflows.unfreeze(workflow, overdue)), overdue)


def freeze_project(work: Work, name: str) -> Project:
    project = authorize(work, name, Permission.OPERATE)
    return work.record(project, projects.freeze(project))


def unfreeze_project(work: Work, name: str, overdue: bool = False) -> Project:
    project = authorize(work, name, Permission.OPERATE)
    return _thaw(work, work.record(project, projects.unfreeze(project, overdue)), overdue)


@policy(TaskFrozen, WorkflowFrozen, ProjectFrozen)
def freeze_unstarted_instances(work: Work, change: Change[Task | Workflow | Project]) -> None:
    for instance in _unstarted_under(work, change.after):
        work.record(instance, decisions.freeze(instance, change.after.hold))


@policy(InstanceFailed)
def freeze_the_retry(work: Work, change: Change[Instance]) -> None:
    """It was running when its task was frozen, but its next attempt has not started."""
    instance = work.load(Instance, change.after.id)
    will_retry = instance.state == "waiting" and instance.kind not in _UNFREEZABLE
    if will_retry and (hold := hold_on(work, work.load(Task, instance.task_id))):
        work.record(instance, decisions.freeze(instance, hold))


Freezable = TypeVar("Freezable", Task, Workflow, Project)


def _thaw(work: Work, subject: Freezable, overdue: bool) -> Freezable:
    """An instance that was frozen by itself, or that another freeze still covers, stays frozen."""
    left = covered = 0
    for instance in _unstarted_under(work, subject):
        if instance.hold is None or instance.hold.subject == instance.id:
            continue
        if hold_on(work, work.load(Task, instance.task_id)):
            covered += 1
        elif overdue or instance.kind == "continuous" or instance.scheduled_at > work.now:
            work.record(instance, decisions.unfreeze(instance, wait_of(work, instance)))
        else:
            left += 1
    if covered:
        work.notes.append(
            f"Instances that another freeze, of a task, workflow or project, holds: {covered}."
        )
    if left:
        work.notes.append(
            f"Overdue instances that stay frozen: {left}. Unfreeze with overdue to run them."
        )
    return subject


def _unstarted_under(reader: Reader, subject: Task | Workflow | Project) -> list[Instance]:
    task_ids: Iterable[str]
    if isinstance(subject, Project):
        task_ids = list(reader.scan(TASKS_IN, subject.name))
    elif isinstance(subject, Workflow):
        task_ids = list(reader.scan(LIVE_IN, subject.id))
    else:
        task_ids = [subject.id]
    reader.prefetch(UNSTARTED, task_ids)
    instances = reader.load_all(Instance, [i for t in task_ids for i in reader.scan(UNSTARTED, t)])
    return [instance for instance in instances if instance.kind not in _UNFREEZABLE]

"""Taking tasks offline and deleting them, and what that does to those who depend on them."""

from collections.abc import Iterator, Sequence

from commands.access.authorization import project_of
from commands.instances.ticks import stop_ticking
from commands.releases.production import alters_production
from commands.tasks.editing import require_editable
from commands.tasks.lookup import listed, open_task, production_tasks, visible_name
from commands.tasks.moving import leave_workflows
from commands.work import Work, policy
from domain.access.actors import Permission
from domain.kernel.aggregates import Change
from domain.kernel.errors import Conflict, Problem, refuse_any
from domain.projects.project import Project
from domain.tasks.events import (
    TaskDeleted,
    TaskMended,
    TaskOrphaned,
    TaskReleased,
    TaskTakenOffline,
)
from domain.tasks.task import DEPENDANTS, Task
from domain.workflows.workflow import Workflow, WorkflowDeleted


def withdraw(work: Work, project: str, reference: str, delete: bool, force: bool) -> Task:
    task = open_task(work, project, reference, Permission.EDIT)
    withdraw_all(work, project_of(work, task.project), [task], delete, force)
    return task


def withdraw_all(
    work: Work,
    project: Project,
    tasks: Sequence[Task],
    delete: bool,
    force: bool,
    with_workflow: Workflow | None = None,
    resubmitted: Sequence[Task] = (),
) -> None:
    """Together, so that edges among them do not stand in the way. Nor do the edges of tasks
    that are `resubmitted` without them by the same command.
    """
    require_editable(work, tasks)
    change = _withdraw if any(task.live for task in tasks) else _withdraw.at_once
    change(
        work,
        with_workflow or project,
        tasks={task.id: task.name for task in tasks},
        delete=delete,
        force=force,
        despite=[task.id for task in resubmitted],
    )


@alters_production("tasks.withdraw")
def _withdraw(
    work: Work,
    subject: Project | Workflow,
    tasks: dict[str, str],
    delete: bool,
    force: bool,
    despite: list[str],
) -> None:
    leaving = [task for task in work.load_all(Task, tasks) if not task.deleted]
    for task in leaving:
        if task.live:
            cursor = stop_ticking(work, task)
            work.record(
                task, [TaskTakenOffline(task=task.name, version=task.live.version, cursor=cursor)]
            )
    if not force:
        refuse_any(_dependants_in_the_way(work, leaving, set(despite)), Conflict)
    if delete:
        leave_workflows(work, leaving)
        for task in leaving:
            work.record(task, [TaskDeleted(task=task.name)])
        if isinstance(subject, Workflow) and not subject.deleted:
            if work.load(Workflow, subject.id).task_ids:
                raise Conflict(f"{subject.name} has gained tasks since. Ask to delete it again.")
            work.record(subject, [WorkflowDeleted(workflow=subject.name)])


def _dependants_in_the_way(
    work: Work, gone: Sequence[Task], despite: set[str]
) -> Iterator[Problem]:
    for task in gone:
        dependants = [other for id in _lost_with(work, task) for other in _dependants(work, id)]
        if dependants := [other for other in dependants if other.id not in despite]:
            names = listed(visible_name(work, dependant, task.project) for dependant in dependants)
            yield Problem(
                f"In production, {names} depends on it. Drop that edge and submit, "
                "or use force to leave an orphan.",
                task=task.name,
            )


@policy(TaskTakenOffline)
def orphan_its_dependants(work: Work, change: Change[Task]) -> None:
    assert change.before
    for id in _lost_with(work, change.before):
        for task in _dependants(work, id):
            if id not in task.lost_upstreams:
                work.record(task, [TaskOrphaned(task=task.name, upstream_id=id)])


@policy(TaskReleased)
def mend_its_orphans(work: Work, change: Change[Task]) -> None:
    live = change.after.live
    if live and change.before and not change.before.live:
        work.afterwards(_mend, change.after.id)
        if live.inherited.workflow_id:
            work.afterwards(_mend, live.inherited.workflow_id)


def _mend(work: Work, upstream_id: str) -> None:
    for task in _dependants(work, upstream_id):
        if upstream_id in task.lost_upstreams:
            work.record(task, [TaskMended(task=task.name, upstream_id=upstream_id)])


def _lost_with(work: Work, was_live: Task) -> Iterator[str]:
    """What leaves production with a task: itself, and its workflow if it was the last there."""
    if was_live.live:
        yield was_live.id
        workflow = was_live.live.inherited.workflow_id
        if workflow and work.find(DEPENDANTS, workflow) and not production_tasks(work, workflow):
            yield workflow


def _dependants(work: Work, id: str) -> list[Task]:
    return work.load_all(Task, work.scan(DEPENDANTS, id))

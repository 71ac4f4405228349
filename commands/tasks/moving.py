"""Renames and moves. Edges hold ids, so only the way that they are written has to follow."""

from collections.abc import Sequence

from commands.tasks.editing import checked_address, require_editable
from commands.work import Work, policy
from domain.access.actors import Permission
from domain.kernel.aggregates import Change
from domain.kernel.errors import Conflict
from domain.reader import Reader
from domain.tasks import decisions
from domain.tasks.addresses import WHOLE_WORKFLOW
from domain.tasks.events import TaskCreated, TaskLinked, TaskMoved, TaskRelinked
from domain.tasks.lookup import (
    address_of,
    find_task,
    links_of,
    open_task,
    resolve,
    workflow_named,
    workflow_of,
)
from domain.tasks.task import MENTIONS, UNLINKED, Task
from domain.workflows import workflow as workflows
from domain.workflows.workflow import Workflow, WorkflowCreated, WorkflowRenamed


def move(work: Work, project: str, reference: str, to: str | None, folder: str | None) -> Task:
    """`to` is its new address: `workflow.name`, or a bare name to stand alone."""
    task = open_task(work, project, reference, Permission.EDIT)
    require_editable(work, [task])
    address = checked_address(task.project, to or task.name, "to")
    workflow = workflow_named(work, task.project, address.workflow) if address.workflow else None
    if workflow and folder:
        raise Conflict(f"A task in a workflow has no folder of its own. Move {workflow.name}.")
    _regroup(work, [task], workflow)
    return _readdress(work, task, workflow, address.name, task.folder if folder is None else folder)


def move_all(work: Work, tasks: Sequence[Task], workflow: Workflow | None) -> None:
    """Into a workflow, or with None out of theirs, keeping their names."""
    moving = [task for task in tasks if task.workflow_id != (workflow.id if workflow else None)]
    require_editable(work, moving)
    _regroup(work, moving, workflow)
    for task in moving:
        old = workflow_of(work, task)
        _readdress(work, task, workflow, task.address.name, old.folder if old else "")


def leave_workflows(work: Work, tasks: Sequence[Task]) -> None:
    for id in dict.fromkeys(task.workflow_id for task in tasks if task.workflow_id):
        old = work.load(Workflow, id)
        leaving = [task.id for task in tasks if task.workflow_id == id]
        work.record(old, workflows.change_tasks(old, removed=leaving))


def _regroup(work: Work, tasks: Sequence[Task], workflow: Workflow | None) -> None:
    moving = [task for task in tasks if workflow is None or task.workflow_id != workflow.id]
    leave_workflows(work, moving)
    if workflow:
        work.record(workflow, workflows.change_tasks(workflow, added=[task.id for task in moving]))


def _readdress(work: Work, task: Task, workflow: Workflow | None, name: str, folder: str) -> Task:
    address = f"{workflow.name}.{name}" if workflow else name
    if (other := find_task(work, task.project, address)) and other.id != task.id:
        raise Conflict(f"The name {address} is taken. Rename one of the two tasks first.")
    id, folder = (workflow.id, "") if workflow else (None, folder)
    return work.record(task, decisions.move(task, address, id, folder))


@policy(WorkflowRenamed)
def readdress_its_tasks(work: Work, change: Change[Workflow]) -> None:
    for task in work.load_all(Task, change.after.task_ids):
        _readdress(work, task, change.after, task.address.name, "")


@policy(TaskMoved, WorkflowRenamed)
def follow_the_new_name(work: Work, change: Change[Task | Workflow]) -> None:
    for id in work.scan(MENTIONS, change.after.id):
        work.afterwards(_relink, id)
    if isinstance(change.after, Task):  # its bare names meant its old siblings
        work.afterwards(_relink, change.after.id)


def _relink(work: Work, task_id: str) -> None:
    task = work.load(Task, task_id)
    names: dict[str, str] = {}
    for version in (task.draft, task.submitted, task.live):
        for written, id in version.links.items() if version else ():
            meant = resolve(work, task.address, written)
            if meant is None or meant.id != id:
                name = _written_from(work, task, id)
                names |= {id: name} if name != written else {}
    if names:
        work.record(task, [TaskRelinked(task=task.name, names=names)])


def _written_from(reader: Reader, task: Task, upstream_id: str) -> str:
    """An upstream in another project is written as its id, since its new name may be secret."""
    address = address_of(reader, upstream_id)
    if address.project == task.project:
        return address.seen_from(task.address)
    is_whole = address.name == WHOLE_WORKFLOW
    return f"{upstream_id}.{WHOLE_WORKFLOW}" if is_whole else upstream_id


@policy(TaskCreated, TaskMoved, WorkflowCreated, WorkflowRenamed)
def link_drafts_that_named_it(work: Work, change: Change[Task | Workflow]) -> None:
    """A draft may name an upstream before that exists, and must follow it from then on."""
    work.afterwards(_link_drafts, change.after.project, last=True)


def _link_drafts(work: Work, project: str) -> None:
    for task in work.load_all(Task, work.scan(UNLINKED, project)):
        found = links_of(work, task.address, task.draft.definition)
        # Another project's tasks are linked only by an author who may read them.
        links = {
            name: found[name]
            for name in task.draft.unlinked()
            if name in found and address_of(work, found[name]).project == project
        }
        if links:
            work.record(task, [TaskLinked(task=task.name, links=links)])

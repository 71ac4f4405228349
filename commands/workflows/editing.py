from collections.abc import Mapping, Sequence

from commands.access.authorization import authorize, project_of, require_member
from commands.releases.production import alters_production
from commands.tasks import editing as task_editing
from commands.tasks.copying import fill_copies
from commands.tasks.lookup import find_workflow, for_each, listed, open_workflow, tasks_named
from commands.tasks.moving import move_all
from commands.tasks.withdrawing import withdraw_all
from commands.work import Work
from domain.access.actors import Permission
from domain.kernel.errors import BaseVersionRequired, Conflict, Stale
from domain.projects.project import Project
from domain.schedules.definition import Schedule
from domain.tasks.decisions import ANY_VERSION
from domain.tasks.task import Task
from domain.workflows import workflow as workflows
from domain.workflows.definition import WorkflowDefinition
from domain.workflows.workflow import Workflow, WorkflowCreated


def put(
    work: Work, project_name: str, name: str, definition: WorkflowDefinition, base: str | None
) -> Workflow:
    """Create a workflow, or save over the revision `base`. Its tasks stay as they are."""
    project = authorize(work, project_name, Permission.EDIT)
    if (workflow := find_workflow(work, project.name, name)) is None:
        return create(work, project, name, definition, has_schedule=definition.schedule is not None)
    if base is None:
        raise BaseVersionRequired(
            f"{name} exists. Send the ETag that you read in If-Match, or * to overwrite."
        )
    if base not in (ANY_VERSION, workflow.revision_tag):
        raise Stale(f"{name} has changed since you read it. Read it again, and merge.")
    return update(work, workflow, definition)


def create(
    work: Work, project: Project, name: str, definition: WorkflowDefinition, has_schedule: bool
) -> Workflow:
    _require_free(work, project.name, name)
    event = WorkflowCreated(
        workflow=name,
        type=definition.type or ("periodic" if has_schedule else "manual"),
        folder=definition.folder,
        description=definition.description,
        settings=definition.settings,
    )
    return update(
        work, work.create(Workflow, work.new_id(Workflow), event, project.name), definition
    )


def update(work: Work, workflow: Workflow, definition: WorkflowDefinition) -> Workflow:
    workflows.require_type(
        workflow, definition.type or ("periodic" if definition.schedule else None)
    )
    work.record(workflow, workflows.describe(workflow, definition.folder, definition.description))
    if definition.owners is not None:
        _change_owners(work, workflow, owners=list(definition.owners))
    return work.record(workflow, workflows.save(workflow, definition.settings))


def change_owners(work: Work, project: str, name: str, owners: Sequence[str]) -> Workflow:
    workflow = open_workflow(work, project, name, Permission.EDIT)
    _change_owners(work, workflow, owners=list(owners))
    return workflow


@alters_production("workflow.change_owners")
def _change_owners(work: Work, workflow: Workflow, owners: list[str]) -> None:
    for owner in set(owners) - set(workflow.owners):
        require_member(work, project_of(work, workflow.project), owner, "owners")
    work.record(workflow, workflows.change_owners(workflow, owners))


def set_schedule(
    work: Work, project: str, name: str, schedule: Schedule, reset_tasks: bool
) -> Workflow:
    """Set the unified schedule. Tasks with one of their own are named, or lose it."""
    workflow = open_workflow(work, project, name, Permission.EDIT)
    workflows.require_type(workflow, "periodic")
    tasks = [t for t in work.load_all(Task, workflow.task_ids) if t.draft.definition.schedule]
    if reset_tasks:
        for_each(
            tasks, lambda t: task_editing.save(work, t, t.draft.definition.replace(schedule=None))
        )
    if tasks:
        fate = "lost" if reset_tasks else "keep"
        work.notes.append(f"These {fate} their own schedule: {listed(t.name for t in tasks)}.")
    return work.record(
        workflow, workflows.save(workflow, workflow.settings.replace(schedule=schedule))
    )


def rename(work: Work, project: str, name: str, new_name: str) -> Workflow:
    workflow = open_workflow(work, project, name, Permission.EDIT)
    if new_name != workflow.name:
        _require_free(work, workflow.project, new_name)
    return work.record(workflow, workflows.rename(workflow, new_name))


def add_tasks(work: Work, project: str, name: str, references: Sequence[str]) -> Workflow:
    workflow = open_workflow(work, project, name, Permission.EDIT)
    tasks = tasks_named(work, workflow.project, references)
    if taken := [task.name for task in tasks if task.workflow_id not in (None, workflow.id)]:
        raise Conflict(f"A task is in one workflow at most. Remove or move {listed(taken)}.")
    move_all(work, tasks, workflow)
    return workflow


def remove_tasks(work: Work, project: str, name: str, references: Sequence[str]) -> Workflow:
    """They go on as tasks that stand alone."""
    workflow = open_workflow(work, project, name, Permission.EDIT)
    move_all(work, tasks_named(work, workflow.project, references, within=workflow), None)
    return workflow


def copy(work: Work, project: str, name: str, new_name: str, params: Mapping[str, str]) -> Workflow:
    original = open_workflow(work, project, name, Permission.EDIT)
    home = project_of(work, original.project)
    shared = {key: value for key, value in params.items() if key in original.settings.params}
    definition = original.definition.replace(owners=None)
    if shared:
        definition = definition.replace(params=definition.params | shared)
    workflow = create(work, home, new_name, definition, has_schedule=False)
    tasks = work.load_all(Task, original.task_ids)
    made = task_editing.create_all(work, home, workflow, [task.address.name for task in tasks])
    copies: dict[str, Task | Workflow] = dict(zip(original.task_ids, made, strict=True))
    on_tasks = {key for task in tasks for key in task.draft.definition.params}
    rest = {key: value for key, value in params.items() if key in on_tasks or key not in shared}
    fill_copies(work, tasks, copies | {original.id: workflow}, rest, inherited={})
    return workflow


def withdraw(work: Work, project: str, name: str, delete: bool, force: bool) -> Workflow:
    """Take all its tasks offline, or delete it with them."""
    workflow = open_workflow(work, project, name, Permission.EDIT)
    tasks = work.load_all(Task, workflow.task_ids)
    withdraw_all(work, project_of(work, workflow.project), tasks, delete, force, workflow)
    return workflow


def _require_free(work: Work, project: str, name: str) -> None:
    if find_workflow(work, project, name):
        raise Conflict(f"The workflow {name} exists already. Choose another name.")

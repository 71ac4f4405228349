from collections.abc import Sequence

from commands.tasks.submitting import submit_all
from commands.work import Work
from domain.access.actors import Permission
from domain.access.authorization import project_of
from domain.kernel.versions import DESCRIPTIONS
from domain.projects.project import Project
from domain.tasks.decisions import require_unchanged
from domain.tasks.lookup import open_workflow, state_at, tasks_named
from domain.tasks.task import Task
from domain.workflows import workflow as workflows
from domain.workflows.workflow import Workflow, WorkflowReleased, WorkflowVersionDescribed


def submit(
    work: Work,
    project: str,
    name: str,
    description: str | None = None,
    only: Sequence[str] | None = None,
    regenerating: bool = False,
    base: str | None = None,
    unchanged_since: int | None = None,
) -> Workflow:
    """Submit its settings, and those of its tasks (or of `only`) that have changed."""
    workflow = open_workflow(work, project, name, Permission.EDIT)
    home = project_of(work, workflow.project)
    if only is None:
        tasks = work.load_all(Task, workflow.task_ids)
    else:
        tasks = tasks_named(work, home.name, only, within=workflow)
    workflows.require_latest(workflow, base, unchanged_since)
    require_unchanged(tasks, unchanged_since)
    submit_together(work, home, [workflow], tasks, description, regenerating)
    return work.load(Workflow, workflow.id)


def submit_together(
    work: Work,
    project: Project,
    groups: Sequence[Workflow],
    tasks: Sequence[Task],
    description: str | None,
    regenerating: bool,
) -> None:
    # Tasks pin the settings, so those are submitted first. If only tasks changed, it goes last.
    for workflow in groups:
        if workflow.status != "submitted":
            work.record(workflow, workflows.submit(workflow, description, work.origin))
    changed = submit_all(work, project, tasks, description, regenerating)
    with_changes = {task.workflow_id for task in changed}
    for workflow in groups:
        if workflow.status == "submitted" and workflow.id in with_changes:
            work.record(workflow, workflows.submit(workflow, description, work.origin))
        now = work.load(Workflow, workflow.id)
        if project.mode == "simple" and now.submitted and now.submitted != now.live:
            work.record(now, [WorkflowReleased(workflow=now.name, version=now.submitted.version)])


def describe_version(work: Work, project: str, name: str, version: str, text: str) -> Workflow:
    workflow = open_workflow(work, project, name, Permission.EDIT)
    state_at(work, workflow, version)
    if (old := work.find(DESCRIPTIONS, (workflow.id, version))) == text:
        return workflow
    event = WorkflowVersionDescribed(
        workflow=workflow.name, version=version, description=text, previous=old
    )
    return work.record(workflow, [event])

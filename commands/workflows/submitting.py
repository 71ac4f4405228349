from collections.abc import Sequence

from commands.tasks.submitting import submit_all
from commands.work import Work
from domain.access.actors import Permission
from domain.access.authorization import project_of
from domain.kernel.versions import DESCRIPTIONS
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
    # Tasks pin the settings, so those are submitted first. If only tasks changed, it goes last.
    changed_itself = workflow.status != "submitted"
    if changed_itself:
        workflow = work.record(workflow, workflows.submit(workflow, description))
    if submit_all(work, home, tasks, description, regenerating) and not changed_itself:
        workflow = work.record(workflow, workflows.submit(workflow, description))
    if home.mode == "simple" and workflow.submitted and workflow.submitted != workflow.live:
        event = WorkflowReleased(workflow=workflow.name, version=workflow.submitted.version)
        workflow = work.record(workflow, [event])
    return workflow


def describe_version(work: Work, project: str, name: str, version: str, text: str) -> Workflow:
    workflow = open_workflow(work, project, name, Permission.EDIT)
    state_at(work, workflow, version)
    if (old := work.find(DESCRIPTIONS, (workflow.id, version))) == text:
        return workflow
    event = WorkflowVersionDescribed(
        workflow=workflow.name, version=version, description=text, previous=old
    )
    return work.record(workflow, [event])

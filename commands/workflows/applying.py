"""Making a workflow match a file."""

from collections.abc import Iterator

from commands.production import supersede
from commands.tasks import editing as task_editing
from commands.tasks.withdrawing import withdraw_all
from commands.work import Work
from commands.workflows import editing, submitting
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.kernel.errors import refuse_any
from domain.projects.project import Project
from domain.reader import Check, Reader
from domain.releases.release import EXISTS
from domain.submission.candidates import candidate, checks_of_unsaved, link_problems
from domain.submission.production_graph import ProductionGraph
from domain.tasks import decisions
from domain.tasks.lookup import find_workflow, for_each, listed
from domain.tasks.task import TASK_NAMED, Task
from domain.tasks.versions import Submission
from domain.workflows import workflow as workflows
from domain.workflows.definition import WorkflowFile
from domain.workflows.workflow import Workflow


def apply(
    work: Work,
    project_name: str,
    file: WorkflowFile,
    submit: bool = False,
    prune: bool = False,
    force: bool = False,
    description: str | None = None,
    regenerating: bool = False,
) -> Workflow:
    project = authorize(work, project_name, Permission.EDIT)
    workflow = _apply_settings(work, project, file, force)
    existing = {task.address.name: task for task in work.load_all(Task, workflow.task_ids)}
    unlisted = [task for name, task in existing.items() if name not in file.tasks]
    if submit:
        work.foresee(_checks_of_edits(work, project, workflow, file, existing))
    tasks = _apply_tasks(work, project, workflow, file, existing, force)
    supersede(work, project.name, ((EXISTS, task.id) for task in tasks))
    if prune and unlisted:
        if not force:
            for_each(
                unlisted, lambda task: decisions.require_no_foreign_draft(task, work.actor.name)
            )
        going_live = tasks if submit and project.mode == "simple" else []
        withdraw_all(work, project, unlisted, delete=True, force=False, resubmitted=going_live)
    elif unlisted:
        work.notes.append(
            f"Not in the file, and kept without prune: {listed(t.name for t in unlisted)}."
        )
    if submit:
        only = [task.id for task in tasks]
        return submitting.submit(work, project.name, workflow.id, description, only, regenerating)
    _check_edges(work, project, tasks)
    return workflow


def not_in_production(reader: Reader, workflow: Workflow, file: WorkflowFile) -> list[str]:
    """After an apply: the workflow and the tasks whose production differs from the file."""
    new_owners = file.owners is not None and workflows.change_owners(workflow, file.owners)
    is_live = workflow.live and workflow.live.settings == workflow.settings and not new_owners

    def differs(task: Task) -> bool:
        if (entry := file.tasks.get(task.address.name)) is None:
            return task.in_production
        return not task.is_live_as_drafted or entry.owner not in (None, task.owner)

    tasks = filter(differs, reader.load_all(Task, workflow.task_ids))
    return [each.label for each in (*([] if is_live else [workflow]), *tasks)]


def _apply_settings(work: Work, project: Project, file: WorkflowFile, force: bool) -> Workflow:
    if workflow := find_workflow(work, project.name, file.workflow):
        if not force:
            workflows.require_no_foreign_draft(workflow, work.actor.name, file.settings)
        return editing.update(work, workflow, file)
    has_schedule = any([file.schedule, *(task.schedule for task in file.tasks.values())])
    return editing.create(work, project, file.workflow, file, has_schedule)


def _checks_of_edits(
    reader: Reader,
    project: Project,
    workflow: Workflow,
    file: WorkflowFile,
    existing: dict[str, Task],
) -> Iterator[Check]:
    for name, entry in file.tasks.items():
        definition = entry.definition
        if name not in existing or existing[name].draft.definition != definition:
            task = f"{workflow.name}.{name}"
            yield from checks_of_unsaved(reader, project, task, definition, workflow.settings)


def _apply_tasks(
    work: Work,
    project: Project,
    workflow: Workflow,
    file: WorkflowFile,
    existing: dict[str, Task],
    force: bool,
) -> list[Task]:
    work.prefetch(TASK_NAMED, ((project.name, f"{workflow.name}.{name}") for name in file.tasks))
    new = [name for name in file.tasks if name not in existing]
    by_name = existing | dict(
        zip(new, task_editing.create_all(work, project, workflow, new), strict=True)
    )
    tasks = [by_name[name] for name in file.tasks]
    entries = {by_name[name].id: entry for name, entry in file.tasks.items()}

    def save(task: Task) -> None:
        definition = entries[task.id].definition
        if definition != task.draft.definition:
            decisions.require_editable(task, work.actor.name)
            if not force:
                decisions.require_no_foreign_draft(task, work.actor.name)
        task_editing.save(work, task, definition)

    for_each(tasks, save)
    for owner in dict.fromkeys(entry.owner for entry in entries.values() if entry.owner):
        task_editing.change_owners(work, [t for t in tasks if entries[t.id].owner == owner], owner)
    return work.load_all(Task, entries)


def _check_edges(work: Work, project: Project, tasks: list[Task]) -> None:
    """A file may leave a task incomplete, but its edges must lead somewhere and not loop."""
    versions = {task.id: candidate(work, project, task, from_draft=True) for task in tasks}
    unknown = [p for task in tasks for p in link_problems(work, task, versions[task.id])]
    loops = [*ProductionGraph(work, versions).loop_problems()]
    if not loops and (others := _drafts_that_lead_back(work, project, versions)):
        loops += ProductionGraph(work, versions | others).loop_problems()
    refuse_any([*unknown, *loops])


def _drafts_that_lead_back(
    work: Work, project: Project, ours: dict[str, Submission]
) -> dict[str, Submission]:
    """The project's other drafts that are both upstream and downstream of ours."""
    drafts, reached = dict(ours), list(ours)
    downstreams: dict[str, list[str]] = {}
    for id in reached:
        if id in drafts:
            upstreams = [upstream for _, upstream in drafts[id].upstreams()]
        else:
            upstreams = list(work.load(Workflow, id).task_ids)
        for upstream in upstreams:
            if upstream not in drafts and upstream not in downstreams:
                found = work.get(Task, upstream) or work.load(Workflow, upstream)
                if found.project != project.name:
                    continue
                if isinstance(found, Task):
                    drafts[upstream] = candidate(work, project, found, from_draft=True)
                reached.append(upstream)
            downstreams.setdefault(upstream, []).append(id)
    back = list(ours)
    for id in back:
        back += downstreams.pop(id, ())
    return {id: drafts[id] for id in back if id in drafts and id not in ours}

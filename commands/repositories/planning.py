"""How production differs from a folder. It is found by applying the folder and undoing that, so a
plan cannot disagree with an apply.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from commands.repositories import applying
from commands.resources.files import store_included
from commands.work import Work
from commands.workflows.applying import Options
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.audit.production import in_production
from domain.kernel.aggregates import Aggregate, Named
from domain.projects import project as projects
from domain.projects.project import Project
from domain.repositories.definition import Folder
from domain.repositories.exporting import KINDS, SETTINGS, written
from domain.repositories.repository import Repository
from domain.resources.parcels import Parcel
from domain.tasks import decisions
from domain.tasks.diffs import Snapshot
from domain.tasks.lookup import find_workflow
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow

Action = Literal["create", "change", "delete", "extra"]


class Step(NamedTuple):
    action: Action
    kind: str
    name: str
    before: Snapshot
    after: Snapshot
    edited_by: str | None = None


def plan(
    work: Work, project_name: str, folder: Folder, parcels: Sequence[Parcel]
) -> tuple[list[Step], list[str]]:
    """With notes on what an apply would stop at. Whoever may read the project may ask."""
    project = authorize(work, project_name, Permission.READ)
    repository = work.named(Repository, project.name, folder.origin.repository)
    with work.tentatively(keep=False):
        work.record(project, projects.set_member(project, work.actor.name, ("admin",)))
        work.record(project, projects.configure(project, {"mode": "simple"}))
        notes = list(_clear_the_way(work, project, folder))
        began = len(work.recorded)
        store_included(work, project.name, parcels)
        options = Options(submit=True, prune=True, force=True)
        applied = applying.apply(work, project.name, folder, options).workflows
        states: dict[str, list[Any]] = {}
        for change in work.recorded[began:]:
            if change.after.scope == project.name:
                states.setdefault(change.after.id, [change.before, None])[1] = change.after
        steps = [step for old, new in states.values() for step in _steps(old, new, repository)]
        steps += (
            Step("extra", "task", task.name, _snapshot(task), {}, task.draft.author)
            for each in applied
            for task in each.unlisted
            if task.live and not work.load(Task, task.id).deleted
        )
    return sorted(steps, key=_order), notes


def _clear_the_way(work: Work, project: Project, folder: Folder) -> Iterator[str]:
    user = work.actor.name
    for file in folder.workflows:
        workflow = find_workflow(work, project.name, file.workflow)
        for task in work.load_all(Task, workflow.task_ids if workflow else ()):
            if task.locked_by not in (None, user):
                yield f"{task.name} is locked by {task.locked_by}."
                work.record(task, decisions.unlock(task, user, take_over=True))
            if task.editors and task.draft.author != user and task.status != "submitted":
                yield f"{task.name} has an unsubmitted draft by {task.draft.author}."


def _steps(old: Aggregate | None, new: Aggregate, repository: Repository | None) -> Iterator[Step]:
    before, after = _snapshot(old), _snapshot(new)
    if before != after:
        action: Action = "change" if before and after else "create" if after else "delete"
        if not before:  # unless the file names them, these would be whoever applies it
            after = {key: after[key] for key in after if key not in ("owner", "owners")}
        yield Step(action, new.stream_kind, new.label, before, after, _editor(old, repository))


def _snapshot(state: Aggregate | None) -> Snapshot:
    values = in_production(state)
    match state:
        case Workflow() if values:
            del values["tasks"]  # each has a step of its own
            values |= {"folder": state.folder or None, "description": state.description}
        case Project():
            values = {key: values.get(key) for key in SETTINGS} | {
                f"{section}.{name}": value
                for section in ("params", "resource_groups")
                for name, value in values[section].items()
            }
        case Named(deleted=False) if type(state) in KINDS.values():
            values = {"name": state.name, **written(state)}
    values.pop("inherited.workflow_id", None)
    return {key: value for key, value in values.items() if value is not None}


def _editor(state: Aggregate | None, repository: Repository | None) -> str | None:
    """Who has changed it elsewhere since the repository was last applied."""
    if not (repository and isinstance(state, Task | Workflow) and state.id in repository.holds):
        return None
    if state.saved_at <= repository.applied_at:
        return None
    if isinstance(state, Workflow):
        return state.saved_by
    origin = state.draft.origin
    return None if origin and origin.repository == repository.name else state.draft.author


def _order(step: Step) -> tuple[bool, list[str]]:
    """The project's own things, then each workflow before its tasks."""
    is_of_workflow = step.kind in ("workflow", "task")
    return is_of_workflow, step.name.split(".") if is_of_workflow else [step.kind, step.name]

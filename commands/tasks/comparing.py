"""Finding versions by name, and comparing two of them."""

from typing import TypeVar

from commands.tasks.candidates import code_of
from commands.work import Reader
from domain.kernel.errors import NotFound
from domain.tasks.diffs import Difference, Snapshot, comparable, difference
from domain.tasks.outlines import Outlines
from domain.tasks.task import Task
from domain.tasks.versions import Submission, Version
from domain.workflows.workflow import Workflow, WorkflowVersion

Versioned = TypeVar("Versioned", Task, Workflow)

NOTHING = "nothing"  # what the first version is compared with


def state_at(reader: Reader, state: Versioned, version: str) -> Versioned:
    if then := reader.at_version(state, version):
        return then
    raise NotFound(f"{state.name} has no version {version!r}. Saves are s1, s2…, submits v1, v2….")


def version_named(reader: Reader, task: Task, name: str) -> Version:
    if name == "production" and task.live:
        return task.live
    then = task if name == "draft" else state_at(reader, task, name)
    return then.submitted if name.startswith("v") and then.submitted else then.draft


def compare_task(reader: Reader, task: Task, old: str, new: str) -> Difference:
    absent = (NOTHING,) if task.live else (NOTHING, "production")
    pair = [None if name in absent else version_named(reader, task, name) for name in (old, new)]
    submissions = [version for version in pair if isinstance(version, Submission)]
    pins = len(submissions) == len([*filter(None, pair)])
    before, after = (comparable(version, pins) for version in pair)
    for snapshot, version in zip((before, after), pair, strict=True):
        if pins and isinstance(version, Submission) and version.script:
            snapshot["code"] = code_of(reader, version)
    return difference(before, after, f"{task.name} {old}", f"{task.name} {new}")


def compare_workflow(
    reader: Reader, outlines: Outlines, workflow: Workflow, old: str, new: str
) -> Difference:
    def version(name: str) -> Workflow | WorkflowVersion | None:
        if name in ("draft", "production", NOTHING):
            return {"draft": workflow, "production": workflow.live}.get(name)
        return state_at(reader, workflow, name).submitted

    def snapshot(of: Workflow | WorkflowVersion | None) -> Snapshot:
        if of is None:
            return {}
        tasks = [] if same_tasks else outlines(of.task_ids)
        return {**of.settings.as_written(), "tasks": sorted(task.address.name for task in tasks)}

    before, after = version(old), version(new)
    same_tasks = before and after and set(before.task_ids) == set(after.task_ids)
    return difference(snapshot(before), snapshot(after), old, new)

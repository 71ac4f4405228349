"""Finding versions by name, and comparing two of them."""

from collections.abc import Mapping
from types import MappingProxyType

from domain.audit.production import SCRIPT
from domain.children.versions import parts
from domain.kernel.errors import Conflict
from domain.reader import Reader
from domain.resources.lookup import blob, included_files
from domain.submission.candidates import code_of
from domain.tasks.definition import MAX_CODE_BYTES
from domain.tasks.diffs import (
    Difference,
    PropertyChange,
    Snapshot,
    comparable,
    difference,
    text_difference,
)
from domain.tasks.lookup import state_at
from domain.tasks.outlines import Outlines
from domain.tasks.task import Task
from domain.tasks.versions import Submission, Version
from domain.workflows.workflow import Workflow, WorkflowVersion

NOTHING = "nothing"  # what the first version is compared with

Blobs = Mapping[str, bytes]  # by their hashes
NONE: Blobs = MappingProxyType({})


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
    return with_files(
        reader, task.project, before, after, f"{task.name} {old}", f"{task.name} {new}"
    )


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
    return with_files(reader, workflow.project, snapshot(before), snapshot(after), old, new)


def compare(
    reader: Reader, project: str, old: Snapshot, new: Snapshot, *names: str, unstored: Blobs = NONE
) -> Difference:
    """Two states of production. A pinned script counts as the task's code."""
    return with_files(
        reader, project, with_code(reader, old), with_code(reader, new), *names, unstored=unstored
    )


def with_files(
    reader: Reader, project: str, old: Snapshot, new: Snapshot, *names: str, unstored: Blobs = NONE
) -> Difference:
    """Their difference, with each included file that differs: its hashes, and its lines."""
    found, pins = difference(old, new, *names), [_includes_in(old), _includes_in(new)]
    if pins[0] == pins[1]:
        return found
    try:
        before, after = (
            {
                owner + path: digest
                for owner, include in side.items()
                for path, digest in included_files(reader, project, include, unstored).items()
            }
            for side in pins
        )
    except Conflict:  # they were erased, or never sent
        return found
    code, properties = [found.code], dict(found.properties)
    for path in sorted(p for p in before | after if before.get(p) != after.get(p)):
        digests = before.get(path), after.get(path)
        properties[f"include.{path}"] = PropertyChange(before=digests[0], after=digests[1])
        texts = [_text_of(reader, digest, unstored) for digest in digests]
        code.append(text_difference(texts[0], texts[1], f"{path} {names[0]}", f"{path} {names[1]}"))
    return Difference(code="".join(code), properties=properties)


def _includes_in(values: Snapshot, owner: str = "") -> dict[str, dict[str, str]]:
    """A task's own, and under `name:` each subtask's."""
    found = {owner: values.get("inherited.include", {}) | values.get("include", {})}
    for name, subtask in (
        subtasks.items() if isinstance(subtasks := values.get("tasks"), dict) else ()
    ):
        found |= _includes_in(subtask, f"{owner}{name}:")
    return {owner: include for owner, include in found.items() if include}


def _text_of(reader: Reader, digest: str | None, unstored: Blobs) -> str:
    try:
        content = (
            b"" if not digest else unstored[digest] if digest in unstored else blob(reader, digest)
        )
    except Conflict as erased:
        return str(erased)
    if len(content) > MAX_CODE_BYTES or b"\0" in content:
        return f"({len(content):,} bytes, with the SHA-256 {digest})"
    return content.decode(errors="backslashreplace")


def with_code(reader: Reader, values: Snapshot) -> Snapshot:
    return values | {"code": blob(reader, values[SCRIPT]).decode()} if SCRIPT in values else values


def code_of_subtasks(reader: Reader, version: Submission) -> dict[str, str]:
    """By paths such as `region/load`."""
    codes = (("/".join(place[1::2]), code_of(reader, part)) for place, part in parts(version))
    return {path: code for path, code in codes if path and code}

"""Who wrote each line of a task's code."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Self

from domain.children.family import subtask_in
from domain.kernel.events import Fact
from domain.kernel.model import Model
from domain.kernel.versions import VERSIONS, MakesVersion, Origin
from domain.reader import Reader
from domain.resources.lookup import blob, find_file
from domain.resources.resource import Script, ScriptSaved
from domain.tasks.definition import TaskDefinition, split_pin
from domain.tasks.events import DraftReplaced, TaskRolledBack, TaskSaved
from domain.tasks.lines import blame
from domain.tasks.task import Task
from domain.tasks.versions import Submission, Version
from infra.audit.reading import newest_first
from projections.tables import Connection


class Line(Model):
    line: int
    text: str
    version: str
    """The save that brought it in; that of the script, if the task's code is one."""
    subject: str
    """The id of that task or script."""
    script: str | None
    actor: str
    time: datetime
    position: int
    description: str | None
    origin: Origin | None

    @classmethod
    def of(cls, number: int, text: str, fact: Fact) -> Self:
        event = fact.event_as(MakesVersion)
        return cls(
            line=number,
            text=text,
            version=event.version,
            subject=fact.subject,
            script=event.name if isinstance(event, ScriptSaved) else None,
            actor=fact.actor,
            time=fact.time,
            position=fact.position,
            description=event.description or fact.reason,
            origin=event.origin,
        )


def lines_of(
    reader: Reader, connection: Connection, task: Task, version: Version, steps: Sequence[str] = ()
) -> list[tuple[str, Fact]]:
    """Each with the save that brought it in. `steps` lead to a subtask, whose version this is."""
    if pin := version.definition.script:
        if isinstance(version, Submission) and version.script:
            pin = f"{split_pin(pin)[0]}@{version.script.version}"
        revisions = _of_script(reader, connection, task.project, pin)
    else:
        save = version.saved_as if isinstance(version, Submission) else version.version
        revisions = _of_drafts(reader, connection, task, save, steps)
    return blame(revisions)


def _of_drafts(
    reader: Reader, connection: Connection, task: Task, save: str, steps: Sequence[str]
) -> Iterator[tuple[str, Fact]]:
    made_at = int(reader.find(VERSIONS, (task.id, save)) or 0)
    for fact in newest_first(connection, task.id, (TaskSaved, TaskRolledBack), made_at):
        event, subtasks = fact.event_as(DraftReplaced), [*filter(None, map(subtask_in, steps))]
        part = event.definition
        for name in subtasks:
            part = part.tasks.get(name) or TaskDefinition()
        if subtasks or not event.same_code:
            yield part.code or "", fact


def _of_script(
    reader: Reader, connection: Connection, project: str, pin: str
) -> Iterator[tuple[str, Fact]]:
    if script := find_file(reader, Script, project, pin):
        made_at = int(reader.find(VERSIONS, (script.id, script.version)) or 0)
        for fact in newest_first(connection, script.id, (ScriptSaved,), made_at):
            yield blob(reader, fact.event_as(ScriptSaved).digest).decode(), fact

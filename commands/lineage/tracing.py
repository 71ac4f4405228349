"""Which tasks read and write which tables."""

from collections.abc import Iterable

from commands.access.authorization import project_of
from commands.tasks.candidates import context_of
from commands.work import Reader
from domain.kernel.model import Model
from domain.task_types.base import Table, Tables
from domain.tasks.task import USES, Task
from domain.tasks.versions import Submission


class TableView(Model):
    source: str | None
    """Null for a file."""
    name: str


class Lineage(Model):
    task: str
    reads: list[TableView]
    writes: list[TableView]
    notes: tuple[str, ...]


def tables_of(reader: Reader, project: str, version: Submission) -> Tables:
    context = context_of(reader, project_of(reader, project), version)
    return version.definition.settings.tables(context)


def lineage_of(reader: Reader, task: Task, version: Submission) -> Lineage:
    reads, writes, unread = tables_of(reader, task.project, version)
    return Lineage(task=task.name, reads=shown(reads), writes=shown(writes), notes=unread)


def shown(tables: Iterable[Table]) -> list[TableView]:
    in_order = sorted(tables, key=lambda table: (table.source or "", table.name))
    return [TableView(source=source, name=name) for source, name in in_order]


def users_of(reader: Reader, project: str, source: str) -> list[Task]:
    """In production."""
    return reader.load_all(Task, reader.scan(USES, (project, "source", source)))


def may_mention(version: Submission, names: Iterable[str]) -> bool:
    """Far quicker than parsing, and rules most tasks out."""
    definition = version.definition
    text = f"{definition.code} {definition.model_extra}".lower()
    is_open = version.script is not None or "${" in text
    return is_open or any(name.rpartition(".")[2].lower() in text for name in names)

"""Which task, workflow, calendar, trigger or credential held a name at any moment."""

from collections.abc import Iterator, Sequence
from typing import Any

from domain.kernel.aggregates import Aggregate, Change
from domain.projects.calendars import CalendarSet
from domain.projects.credentials import SecretSet, SourceSet
from domain.projects.project import ProjectCreated
from domain.tasks.events import TaskCreated, TaskMoved
from domain.triggers.trigger import TriggerSet
from domain.workflows.workflow import WorkflowCreated, WorkflowRenamed
from projections.paging import Keyset, Page, Paging, Where
from projections.tables import ID, Connection, Projection, Row

NAMES = Projection(
    "names",
    {"project": ID, "kind": ID, "name": ID, "position": "bigint", "id": ID},
    key=["project", "kind", "name", "position"],
    rows="append",
    version=3,
)
NAMED_KINDS = ("calendar", "project", "secret", "source", "task", "trigger", "workflow")
BY_NAME = Keyset(NAMES, "kind, name")


@NAMES.follows(TaskCreated, TaskMoved, WorkflowCreated, WorkflowRenamed)
@NAMES.follows(ProjectCreated, CalendarSet, SourceSet, SecretSet, TriggerSet)
def naming(change: Change[Aggregate]) -> Iterator[Row]:
    state = change.after
    yield {
        "project": state.scope,
        "kind": state.stream_kind,
        "name": state.label,
        "position": change.fact.position,
        "id": state.id,
    }


def last_named(
    connection: Connection, project: str, kind: type[Aggregate], name: str, position: int
) -> str | None:
    query = """SELECT id FROM names WHERE project = %s AND kind = %s AND name = %s
               AND position <= %s ORDER BY position DESC LIMIT 1"""
    row = connection.execute(query, [project, kind.stream_kind, name, position]).fetchone()
    return row["id"] if row else None


def ever_named(connection: Connection, project: str, kinds: Sequence[str], name: str) -> list[str]:
    query = "SELECT DISTINCT id FROM names WHERE project = %s AND kind = ANY(%s) AND name = %s"
    return [row["id"] for row in connection.execute(query, [project, list(kinds), name])]


def last_holders(
    connection: Connection, project: str, kind: str | None, position: int, paging: Paging
) -> Page[Any]:
    """The `kind`, `name` and `id` of the last to take each name. It may have given it up since."""
    where = Where(project=project, kind=kind).add("position <= %s", position)
    query = f"""
        SELECT DISTINCT ON (kind, name) kind, name, id FROM names
        WHERE {BY_NAME.resume(where, paging.cursor)}
        ORDER BY kind, name, position DESC LIMIT {paging.limit + 1:d}
    """
    return BY_NAME.page(connection.execute(query, where.values).fetchall(), paging.limit)

"""Which task or workflow held a name at any moment."""

from collections.abc import Iterator

from domain.kernel.aggregates import Aggregate, Change
from domain.tasks.events import TaskCreated, TaskMoved
from domain.workflows.workflow import WorkflowCreated, WorkflowRenamed
from projections.tables import ID, Connection, Projection, Row

NAMES = Projection(
    "names",
    {"project": ID, "kind": ID, "name": ID, "position": "bigint", "id": ID},
    key=["project", "kind", "name", "position"],
    rows="append",
)


@NAMES.follows(TaskCreated, TaskMoved, WorkflowCreated, WorkflowRenamed)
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

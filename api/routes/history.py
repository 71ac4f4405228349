"""The operation log: of a thing, of a project, or of all that the viewer may see."""

from datetime import timedelta
from typing import Annotated, Any

import fastapi

from api.http.calls import Query
from api.http.finding import current, instant
from api.http.inputs import Order, by_position
from api.http.routing import PROJECT, Routes
from domain.kernel.errors import Invalid, Problem
from domain.kernel.events import EVENT_TYPES
from domain.kernel.model import did_you_mean
from projections.operations import OperationView, operations, position_at
from projections.paging import Page, Paging, Where
from projections.tasks import TASKS
from projections.workflows import WORKFLOWS

routes = Routes("History")


def of_types(where: Where, pattern: str | None) -> Where:
    """A type, with or without `flowledger.`; a family such as `task.*`; or several with commas."""
    types: list[str] = []
    for part in pattern.split(",") if pattern else ():
        name = "flowledger." + part.strip().removeprefix("flowledger.").rstrip(".*")
        matching = [t for t in EVENT_TYPES if f"{t}.".startswith(f"{name.rstrip('.')}.")]
        if not matching:
            message = f"There is no event type {part!r}.{did_you_mean(name, EVENT_TYPES)}"
            raise Invalid(Problem(message, ("type",)))
        types += matching
    return (
        where.add("type = %s", *types)
        if len(types) == 1
        else where.given("type = ANY(%s)", types or None)
    )


@routes.query(f"{PROJECT}/history", Page[OperationView])
@routes.query("/history", Page[OperationView])
def operation_log(
    query: Query,
    paging: Paging,
    actor: str | None = None,
    type: str | None = None,
    subject: str | None = None,
    batch: str | None = None,
    since: Annotated[str | None, fastapi.Query(alias="from")] = None,
    until: Annotated[str | None, fastapi.Query(alias="to")] = None,
    order: Order = "newest",
) -> Page[Any]:
    where = of_types(
        Where(project=query.project or None, actor=actor, subject=subject, batch=batch), type
    )
    if not query.project:
        where.given("project = ANY(%s)", query.viewer.readable_projects)
    if since:
        just_before = instant(query, since, "from") - timedelta(microseconds=1)
        where.add("position > %s", position_at(query.connection, just_before))
    if until:
        where.add("position <= %s", position_at(query.connection, instant(query, until, "to")))
    return operations(query.connection, where, by_position(order), paging)


@routes.query(f"{PROJECT}/tasks/{{task}}/history", Page[OperationView])
def task_history(query: Query, task: str, paging: Paging, order: Order = "oldest") -> Page[Any]:
    where = Where(subject=current(query, TASKS, task, or_deleted=True)["id"])
    return operations(query.connection, where, by_position(order), paging)


@routes.query(f"{PROJECT}/workflows/{{workflow}}/history", Page[OperationView])
def workflow_history(
    query: Query, workflow: str, paging: Paging, order: Order = "oldest"
) -> Page[Any]:
    """Its own, and that of its tasks."""
    where = Where(workflow_id=current(query, WORKFLOWS, workflow, or_deleted=True)["id"])
    return operations(query.connection, where, by_position(order), paging)

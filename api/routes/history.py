"""The operation log: of a thing, of a project, or of all that the viewer may see."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import fastapi

from api.http.calls import Call, Query
from api.http.finding import current, period, subject_id
from api.http.inputs import Order, by_position
from api.http.reports import Format, Since, Subject, Until, report
from api.http.routing import PROJECT, Routes
from domain.kernel.names import normalized
from domain.subscribers.selection import types_matching
from projections.operations import OperationView, operations
from projections.paging import Page, Paging, Where
from projections.tasks import TASKS
from projections.workflows import WORKFLOWS

routes = Routes("History")


class Filters(NamedTuple):
    actor: str | None
    type: str | None
    batch: str | None
    since: str | None
    until: str | None
    format: Format


async def _filters(
    actor: str | None = None,
    type: str | None = None,
    batch: str | None = None,
    since: Since = None,
    until: Until = None,
    format: Format = "json",
) -> Filters:
    """A coroutine, since FastAPI would run anything else in a thread."""
    return Filters(actor, type, batch, since, until, format)


Filtered = Annotated[Filters, fastapi.Depends(_filters)]


@routes.query(f"{PROJECT}/history", Page[OperationView])
@routes.query("/history", Page[OperationView])
async def operation_log(
    call: Call, paging: Paging, filters: Filtered, subject: Subject = None, order: Order = "newest"
) -> Any:
    def scope(query: Query) -> Where:
        where = Where(project=query.project or None, subject=subject_id(query, subject))
        return where.given(
            "project = ANY(%s)", None if query.project else query.viewer.readable_projects
        )

    return await _log(call, scope, filters, order, paging)


@routes.query(f"{PROJECT}/tasks/{{task}}/history", Page[OperationView])
async def task_history(
    call: Call, task: str, paging: Paging, filters: Filtered, order: Order = "oldest"
) -> Any:
    def scope(query: Query) -> Where:
        return Where(subject=current(query, TASKS, task, or_deleted=True)["id"])

    return await _log(call, scope, filters, order, paging)


@routes.query(f"{PROJECT}/workflows/{{workflow}}/history", Page[OperationView])
async def workflow_history(
    call: Call, workflow: str, paging: Paging, filters: Filtered, order: Order = "oldest"
) -> Any:
    """Its own, and that of its tasks."""

    def scope(query: Query) -> Where:
        return Where(workflow_id=current(query, WORKFLOWS, workflow, or_deleted=True)["id"])

    return await _log(call, scope, filters, order, paging)


async def _log(
    call: Call, scope: Callable[[Query], Where], filters: Filters, order: Order, paging: Paging
) -> Any:
    def read(query: Query, paging: Paging) -> Page[Any]:
        where, types = scope(query), sorted(types_matching(filters.type) or ())
        where.given("actor = %s", filters.actor and normalized(filters.actor))
        period(query, filters.since, filters.until).narrow(where.given("batch = %s", filters.batch))
        return operations(query.connection, where, by_position(order), paging, types)

    return await report(call, filters.format, paging, OperationView, read)

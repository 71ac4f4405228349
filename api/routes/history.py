"""The operation log: of a thing, of a project, or of all that the viewer may see."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import fastapi

from api.http.calls import Call, Query
from api.http.finding import current, period, subject_id
from api.http.inputs import Order
from api.http.reports import Format, Since, Subject, Until, report
from api.http.routing import PROJECT, Routes
from domain.kernel.names import normalized
from domain.subscribers.selection import Selection, types_matching
from projections.batches import BATCHES
from projections.operations import OperationView, operations
from projections.paging import Page, Paging
from projections.tasks import TASKS
from projections.workflows import WORKFLOWS

routes = Routes("History")

About = dict[str, str | None]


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


@routes.query(f"{PROJECT}/history", Page[OperationView], brief=True)
@routes.query("/history", Page[OperationView], brief=True)
async def operation_log(
    call: Call, paging: Paging, filters: Filtered, subject: Subject = None, order: Order = "newest"
) -> Any:
    def about(query: Query) -> About:
        return {"subject": subject_id(query, subject)}

    return await _log(call, about, filters, order, paging)


@routes.query(f"{PROJECT}/tasks/{{task}}/history", Page[OperationView], brief=True)
async def task_history(
    call: Call, task: str, paging: Paging, filters: Filtered, order: Order = "oldest"
) -> Any:
    def about(query: Query) -> About:
        return {"subject": current(query, TASKS, task, or_deleted=True)["id"]}

    return await _log(call, about, filters, order, paging)


@routes.query(f"{PROJECT}/workflows/{{workflow}}/history", Page[OperationView], brief=True)
async def workflow_history(
    call: Call, workflow: str, paging: Paging, filters: Filtered, order: Order = "oldest"
) -> Any:
    """Its own, and that of its tasks."""

    def about(query: Query) -> About:
        return {"workflow_id": current(query, WORKFLOWS, workflow, or_deleted=True)["id"]}

    return await _log(call, about, filters, order, paging)


async def _log(
    call: Call, about: Callable[[Query], About], filters: Filters, order: Order, paging: Paging
) -> Any:
    def read(query: Query, paging: Paging) -> Page[Any]:
        projects = [query.project] if query.project else query.viewer.readable_projects
        selection = Selection(
            None if projects is None else frozenset(projects),
            types_matching(filters.type),
            normalized(filters.actor) if filters.actor else None,
        )
        named = about(query) | {"batch": _command_of(query, filters.batch)}
        narrowed = {column: id for column, id in named.items() if id is not None}
        ends = period(query, filters.since, filters.until)[:2]
        return operations(query.connection, selection, narrowed, ends, order == "newest", paging)

    return await report(call, filters.format, paging, OperationView, read)


def _command_of(query: Query, batch: str | None) -> str | None:
    """A batch's record has an id of its own, beside that of the command that made it."""
    is_record = batch and batch.startswith("batch_")
    return current(query, BATCHES, batch)["batch"] if batch and is_record else batch

"""The feed of events for subscribers, and the whole ledger for auditors."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated, Any

import fastapi
import orjson
from fastapi import Response
from fastapi.responses import StreamingResponse

from api.http.calls import Call, Query
from api.http.inputs import Wait
from api.http.routing import Routes
from api.http.waiting import poll
from api.routes.history import of_types
from domain.access.actors import Permission, require, require_installation_role
from domain.kernel.model import Model
from infra.ledger.rebuild import rebuild
from infra.ledger.signals import ANY_EVENT
from projections.operations import envelopes, exact_lines
from projections.paging import Page, Where

routes = Routes("Events")

EXPORT_CHUNK = 1000

Position = Annotated[int, fastapi.Query(ge=0, le=2**62)]


class Envelope(Model):
    """CloudEvents 1.0."""

    specversion: str
    id: str
    source: str
    type: str
    subject: str
    time: str
    position: str
    streamversion: int
    project: str | None = None
    actor: str
    tokenid: str | None = None
    correlationid: str
    data: dict[str, Any]


class Rebuilt(Model):
    position: int


@routes.query("/events", Page[Envelope])
async def event_feed(
    call: Call,
    after: Position = 0,
    cursor: Annotated[int | None, fastapi.Query(ge=0, le=2**62)] = None,
    limit: Annotated[int, fastapi.Query(ge=1, le=1000)] = 100,
    wait: Wait = 0,
    project: str | None = None,
    type: str | None = None,
    actor: str | None = None,
) -> Page[Any]:
    """Oldest first. Positions have no gaps and commit in order, so a reader that goes on after the
    last one it saw misses nothing. `wait` holds an empty answer until there is an event.
    """

    def look(query: Query, is_last: bool) -> Page[Any] | None:
        viewer, where = query.viewer, of_types(Where(project=project, actor=actor), type)
        if project:
            require(viewer.actor, Permission.READ, project, viewer.memberships.get(project, ()))
        where.given("project = ANY(%s)", viewer.readable_projects)
        rows = envelopes(query.connection, where, max(after, cursor or 0), limit + 1)
        if not rows and not is_last:
            return None
        items = [orjson.Fragment(row["state"]) for row in rows[:limit]]
        more = str(rows[limit - 1]["position"]) if len(rows) > limit else None
        return Page.model_construct(items=items, next=more)

    return await poll(call, ANY_EVENT, wait, look)


@routes.query("/ledger/events", "application/x-ndjson")
async def ledger_events(call: Call, after: Position = 0) -> Response:
    """Each event's exact bytes, one a line, up to the head at the time of asking."""
    reads = call.services.reads

    def head(query: Query) -> int:
        require_installation_role(query.viewer.actor, "admin", "auditor")
        return reads.ledger.head()

    async def lines(last: int) -> AsyncIterator[bytes]:
        for start in range(after, last, EXPORT_CHUNK):
            yield await reads.run(
                partial(exact_lines, after=start, last=min(last, start + EXPORT_CHUNK))
            )

    return StreamingResponse(lines(await call.query(head)), media_type="application/x-ndjson")


@routes.query("/ledger/rebuild", Rebuilt, method="POST")
async def rebuild_projections(call: Call) -> Rebuilt:
    """Make every projection anew, while serving. It starts no task and sends nothing."""
    ledger = call.services.reads.ledger
    await call.query(lambda query: require_installation_role(query.viewer.actor, "admin"))
    return Rebuilt(position=await asyncio.to_thread(rebuild, ledger))

"""The feed of events for subscribers."""

from typing import Annotated, Any

import fastapi
import orjson

from api.http.calls import Call, Query
from api.http.inputs import Wait
from api.http.routing import Routes
from api.http.waiting import poll
from api.routes.history import of_types
from domain.access.actors import Permission, require
from domain.kernel.model import Model
from infra.ledger.signals import ANY_EVENT
from projections.operations import envelopes
from projections.paging import Page, Where

routes = Routes("Events")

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

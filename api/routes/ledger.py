"""The whole ledger, for auditors."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Annotated

import fastapi
from fastapi import Response
from fastapi.responses import StreamingResponse

from api.http.calls import Call, Query
from api.http.routing import Routes
from domain.access.actors import require_installation_role
from domain.kernel.model import Model
from infra.ledger.rebuild import rebuild
from projections.operations import exact_lines

routes = Routes("Ledger")

EXPORT_CHUNK = 1000

Position = Annotated[int, fastapi.Query(ge=0, le=2**62)]


class Rebuilt(Model):
    position: int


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

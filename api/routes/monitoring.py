"""What a load balancer and Prometheus ask."""

from fastapi import Response

import infra.server.monitoring.measures  # noqa: F401
from api.http.answers import json_response
from api.http.calls import Call, Query
from api.http.routing import Routes
from domain.access.actors import require_installation_role
from infra.server.monitoring.health import Readiness, readiness
from infra.server.monitoring.metrics import MEDIA_TYPE, exposition

routes = Routes("Server", at_root=True)


@routes.public("/healthz", dict[str, str])
async def health(call: Call) -> dict[str, str]:
    """The process is up. It needs no token."""
    return {"status": "ok"}


@routes.public("/readyz", Readiness)
async def ready(call: Call) -> Response:
    """200 if this server can do its work, and otherwise 503. It needs no token."""
    found = await readiness(call.services)
    response = json_response(found)
    response.status_code = 200 if found.ready else 503
    return response


@routes.query("/metrics", "text/plain")
async def metrics(call: Call) -> Response:
    """For Prometheus. It names every project, so it is for installation admins and auditors."""

    def measure(query: Query) -> bytes:
        require_installation_role(query.viewer.actor, "admin", "auditor")
        return exposition(call.services, query.connection)

    return Response(await call.query(measure), media_type=MEDIA_TYPE)

"""What a load balancer and Prometheus ask."""

from api.http.calls import Call
from api.http.routing import Routes

routes = Routes("Server", at_root=True)


@routes.public("/healthz", dict[str, str])
async def health(call: Call) -> dict[str, str]:
    """The process is up. It needs no token."""
    return {"status": "ok"}

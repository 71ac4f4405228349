"""Remote workers: the list of them, and the calls by which they take and report work."""

from typing import Any

from api.http.calls import Call, Query
from api.http.routing import Routes
from domain.access.actors import require_installation_role
from domain.kernel.model import Model
from infra.server.execution.remote import RemoteWork
from infra.server.execution.renewals import attempts_by_worker
from infra.worker.remote import protocol as p
from infra.worker.remote.broker import list_workers
from projections.paging import Page, Paging

routes = Routes("Server")
worker_routes = Routes("Workers", p.ROOT, at_root=True)


class WorkerView(Model):
    name: str
    groups: list[str] | None
    """None for a server's own worker, and for one that did not answer."""
    running: int


@routes.query("/workers", Page[WorkerView])
async def workers(call: Call, paging: Paging) -> Page[Any]:
    """Those that answer on the Celery broker, and any other that is running something."""

    def busy(query: Query) -> dict[str, int]:
        require_installation_role(query.viewer.actor, "admin", "auditor")
        return attempts_by_worker(query.connection)

    running, broker = await call.query(busy), call.services.settings.celery_broker_url
    groups = await call.in_thread(list_workers, broker) if broker else {}
    names = sorted({*running, *(groups if broker else [call.services.server_name])})
    return paging.of_list(
        [WorkerView(name=n, groups=groups.get(n), running=running.get(n, 0)) for n in names]
    )


@worker_routes.internal("/claim")
async def claim(call: Call, body: p.Claim) -> p.Granted:
    return await RemoteWork(call.services).claim(body)


@worker_routes.internal("/log")
async def append_log(call: Call, body: p.LogChunk) -> p.Message:
    return await RemoteWork(call.services).append_log(body)


@worker_routes.internal("/renew")
async def renew(call: Call, body: p.Renewal) -> p.Renewed:
    return await RemoteWork(call.services).renew(body)


@worker_routes.internal("/pin")
async def pin(call: Call, body: p.Resolved) -> p.Pinned:
    return await RemoteWork(call.services).pin(body)


@worker_routes.internal("/result")
async def report_result(call: Call, body: p.Ended) -> p.Granted:
    return await RemoteWork(call.services).report(body)


@worker_routes.internal("/roll")
async def call_the_roll(call: Call, body: p.RollCall) -> p.RollCalled:
    return await RemoteWork(call.services).call_the_roll(body)


@worker_routes.internal("/findings")
async def take_in_findings(call: Call, body: p.Findings) -> p.Message:
    return await RemoteWork(call.services).take_in(body)

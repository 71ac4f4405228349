from collections.abc import AsyncIterator, Callable, Sequence
from typing import Annotated, Any

import fastapi
from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import Field, StringConstraints

from api.http import finding
from api.http.calls import Call, Query
from api.http.finding import current, instant
from api.http.inputs import AsOf, Reason
from api.http.routing import PROJECT, Routes
from commands.instances import operating
from commands.instances.explaining import Explanation, explain
from commands.instances.operating import MAX_SELECTION, VersionChoice
from commands.work import Work
from domain.instances.events import Kind
from domain.instances.instance import ENDED, Instance, State
from domain.kernel.errors import NotFound
from domain.kernel.model import Model, Written
from infra.logs import read_log
from projections.instances import INSTANCES, InstanceView, instances
from projections.paging import Page, Paging, Where
from projections.runs import RUNS
from projections.tasks import TASKS
from projections.timelines import Timeline, timeline

routes = Routes("Instances", f"{PROJECT}/instances")

LOG_POLL_SECONDS = 0.2


class Instances(Model):
    items: list[InstanceView]


class Rerun(Reason):
    version: VersionChoice = Field(None, description="Needed when production has a newer one.")
    downstream: bool = False


class Justified(Written):
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=4000)]


class Selection(Written):
    instances: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_SELECTION)]


@routes.query("", Page[InstanceView])
def list_instances(
    query: Query,
    paging: Paging,
    run: str | None = None,
    task: str | None = None,
    state: Annotated[list[State], fastapi.Query()] = [],
    kind: Annotated[list[Kind], fastapi.Query()] = [],
    since: Annotated[str | None, fastapi.Query(alias="from")] = None,
    until: Annotated[str | None, fastapi.Query(alias="to", description="Not included.")] = None,
) -> Page[Any]:
    """The latest scheduled time comes first."""
    task_id = current(query, TASKS, task, or_deleted=True)["id"] if task else None
    if run:
        current(query, RUNS, run)
    # Each is known to be in the project, and naming one scope lets the right index serve.
    where = Where(run=run, task_id=task_id) if run or task else Where(project=query.project)
    where.given("scheduled_at >= %s", since and instant(query, since, "from"))
    where.given("scheduled_at < %s", until and instant(query, until, "to"))
    return instances(query.connection, where, state, kind, paging)


@routes.query("/{id}", InstanceView)
def get_instance(query: Query, id: str, as_of: AsOf = None) -> Any:
    if as_of is None:
        return current(query, INSTANCES, id)
    return InstanceView.of(finding.as_of(query, Instance, id, as_of))


@routes.query("/{id}/timeline", Timeline)
def instance_timeline(query: Query, id: str, paging: Paging) -> Any:
    return timeline(query.connection, current(query, INSTANCES, id)["id"], paging)


@routes.query("/{id}/explain", Explanation)
def explain_instance(query: Query, id: str) -> Explanation:
    """Why it is not running, down to the root cause, and which command would release it."""
    with query.reader() as reader:
        return explain(reader, operating.instance_named(reader, query.project, id))


@routes.query("/{id}/log", "text/plain")
async def instance_log(
    call: Call,
    id: str,
    attempt: Annotated[int | None, fastapi.Query(ge=1, description="Default: the latest.")] = None,
    offset: Annotated[int, fastapi.Query(ge=0, le=2**62, description="In bytes.")] = 0,
    follow: Annotated[bool, fastapi.Query(description="Stream until the instance ends.")] = False,
) -> Response:
    view = await call.query(lambda query: current(query, INSTANCES, id))
    if attempt and attempt > view["attempts"]:
        raise NotFound(
            f"{id} has had {view['attempts']} attempts, so there is no attempt {attempt}."
        )
    first = attempt or max(1, view["attempts"])
    chunks = _log_chunks(call, id, first, offset, follow, only_this_attempt=attempt is not None)
    headers = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
    return StreamingResponse(chunks, media_type="text/plain; charset=utf-8", headers=headers)


async def _log_chunks(
    call: Call, id: str, attempt: int, offset: int, follow: bool, only_this_attempt: bool
) -> AsyncIterator[bytes]:
    def read(query: Query) -> tuple[dict[str, Any], bytes]:
        # The state first: a log is whole before its attempt is recorded as ended.
        return current(query, INSTANCES, id), read_log(query.connection, id, attempt, offset)

    signals = call.services.signals
    with signals.watch(id) as watch:
        while not signals.closing:
            view, chunk = await call.query(read)
            is_over = view["attempts"] > attempt or (
                view["attempts"] and view["state"] != "running"
            )
            if chunk:
                offset += len(chunk)
                yield chunk
            elif not follow or (only_this_attempt and is_over):
                return
            elif view["attempts"] > attempt:
                attempt, offset = attempt + 1, 0
            elif view["state"] in ENDED:
                return
            else:
                await watch.wait(LOG_POLL_SECONDS if view["state"] == "running" else 5)


def _add_operation(
    verb: str, options: type[Written], act: Callable[..., list[Instance]], doc: str
) -> None:
    """Each operation works on one instance, and on a selection."""
    optional = not any(field.is_required() for field in options.model_fields.values())
    many = type(f"{verb.title()}Selection", (options, Selection), {})

    def perform(work: Work, project: str, ids: Sequence[str], body: Written) -> list[Instance]:
        return act(work, project, ids, **body.model_dump(exclude={"reason", "instances"}))

    def on_one(
        work: Work, project: str, id: str, body: Any = options() if optional else ...
    ) -> Instance:
        return perform(work, project, [id], body)[0]

    def on_selection(work: Work, project: str, body: Any) -> list[Instance]:
        return perform(work, project, body.instances, body)

    on_one.__annotations__["body"], on_selection.__annotations__["body"] = options, many
    on_one.__name__, on_selection.__name__ = f"{verb}_instance", f"{verb}_selection"
    on_one.__doc__ = on_selection.__doc__ = doc
    routes.command("POST", f"/{{id}}/{verb}", InstanceView)(on_one)
    routes.command("POST", f"/{verb}", InstanceView, Instances)(on_selection)


_add_operation("rerun", Rerun, operating.rerun, "Run it again. Earlier attempts stay.")
_add_operation("kill", Reason, operating.kill, "It is `killed` once its last process is gone.")
_add_operation(
    "succeed", Justified, operating.mark_succeeded, "Mark it, and release its downstream."
)
_add_operation("freeze", Reason, operating.freeze, "Keep it from running.")
_add_operation("unfreeze", Reason, operating.unfreeze, "Let it run, even if its task is frozen.")

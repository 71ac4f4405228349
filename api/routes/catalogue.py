"""Questions to a data source. The server never connects to one: each starts a run, and waits."""

from typing import Annotated, Any

import orjson
from fastapi import Response
from pydantic import BaseModel, Field, StringConstraints, ValidationError

from api.http.calls import Call, Query, poll
from api.http.finding import current
from api.http.inputs import Reason, Wait
from api.http.routing import PROJECT, Routes
from commands.catalogue import probing
from domain.catalogue.answers import Catalogue, Described, EngineFunctions, Reached
from domain.instances.instance import ENDED
from domain.kernel.errors import Conflict, Invalid, Unavailable
from domain.kernel.model import Model, on_mismatch
from domain.kernel.names import Name
from domain.task_types.probe import Probe
from infra.server.logs import read_log
from projections.instances import INSTANCES
from projections.tables import Row

routes = Routes("Data tools", f"{PROJECT}/sources/{{name}}")

DEFAULT_WAIT = 45

Identifier = Annotated[
    str,
    StringConstraints(min_length=1, max_length=512, pattern=r"^[^\x00]*$"),
    on_mismatch("A name cannot hold a NUL character."),
]


class Question(Reason):
    resource_group: Name | None = Field(None, description="Whose workers can reach the source.")


class Search(Question):
    containing: Identifier | None = Field(None, description="Only names that hold this.")


class Browse(Search):
    schema_: Identifier | None = Field(None, alias="schema", description="Default: the source's.")


class Describe(Question):
    schema_: Identifier | None = Field(None, alias="schema", description="Default: the source's.")
    table: Identifier


class Tested(Model):
    ok: bool
    message: str | None = Field(None, description="Why it failed.")
    version: str | None = None
    milliseconds: int | None = None


@routes.command("POST", "/test", None, Tested)
async def test_source(
    call: Call, project: str, name: str, body: Question = Question(), wait: Wait = DEFAULT_WAIT
) -> Response:
    """Connect to it from a worker. A source that cannot be reached answers `ok: false`."""
    started = await _start(call, project, body, Probe(source=name))
    try:
        return call.respond(started, ok=True, **await _answer(call, started, wait, Reached))
    except Conflict as failure:
        return call.respond(started, ok=False, message=str(failure))


@routes.command("POST", "/catalogue", None, Catalogue)
async def browse_source(
    call: Call, project: str, name: str, body: Browse = Browse(), wait: Wait = DEFAULT_WAIT
) -> Response:
    """Its schemas, and the tables and views in one of them."""
    probe = Probe(
        source=name, question="catalogue", in_schema=body.schema_, containing=body.containing or ""
    )
    started = await _start(call, project, body, probe)
    return call.respond(started, **await _answer(call, started, wait, Catalogue))


@routes.command("POST", "/describe", None, Described)
async def describe_table(
    call: Call, project: str, name: str, body: Describe, wait: Wait = DEFAULT_WAIT
) -> Response:
    """A table's columns, with its SELECT and its DDL."""
    probe = Probe(source=name, question="table", in_schema=body.schema_, table=body.table)
    started = await _start(call, project, body, probe)
    return call.respond(started, **await _answer(call, started, wait, Described))


@routes.command("POST", "/functions", None, EngineFunctions)
async def list_engine_functions(
    call: Call, project: str, name: str, body: Search = Search(), wait: Wait = DEFAULT_WAIT
) -> Response:
    """The functions that its engine has. The project's own are at /functions."""
    probe = Probe(source=name, question="functions", containing=body.containing or "")
    started = await _start(call, project, body, probe)
    return call.respond(started, **await _answer(call, started, wait, EngineFunctions))


async def _start(call: Call, project: str, body: Question, probe: Probe) -> bytes:
    done = await call.submit(
        lambda work: {"instance": probing.ask(work, project, probe, body.resource_group).id}
    )
    return done.value


async def _answer(
    call: Call, started: bytes, wait: float, model: type[BaseModel]
) -> dict[str, Any]:
    if call.dry_run:
        return {}
    id = orjson.loads(started)["instance"]

    def look(query: Query, is_last: bool) -> bytes | None:
        if (instance := current(query, INSTANCES, id))["state"] in ENDED:
            return _log_of(query, instance)
        if is_last:
            raise Unavailable(
                f"No worker has answered within {wait:g} s. The instance {id} stays, and the same "
                "request under the same Idempotency-Key waits for it again."
            )
        return None

    last_line = (await poll(call, id, wait, look)).rstrip().rpartition(b"\n")[2]
    try:
        return model.model_validate_json(last_line).model_dump()
    except ValidationError:
        raise Invalid(
            "Masking the source's password has made its answer unreadable. Give it a password "
            "that is not a common word or number."
        ) from None


def _log_of(query: Query, instance: Row) -> bytes:
    if instance["state"] != "succeeded":
        raise Conflict(instance["message"] or f"The question's run was {instance['state']}.")
    log = bytearray()
    while chunk := read_log(query.connection, instance["id"], instance["attempts"], len(log)):
        log += chunk
    return bytes(log)

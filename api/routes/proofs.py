"""The key, checkpoints and proofs. They give away no event, so any token may ask."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import fastapi
from fastapi import Response
from fastapi.responses import PlainTextResponse

from api.http.calls import Call, Query
from api.http.inputs import Reason
from api.http.routing import Routes
from commands.installation import administering
from commands.work import Work
from domain.audit.checkpoints import in_base64
from domain.audit.findings import Unverified
from domain.audit.proofs import Span, consistency_spans, inclusion_spans
from domain.kernel.errors import Conflict, Invalid, Problem
from domain.kernel.model import Model
from infra.audit.notary import Notary, checkpoints_after
from infra.ledger.tree import span_roots
from projections.events import last_position
from projections.paging import Page

T = TypeVar("T")
routes = Routes("Ledger", "/ledger")

Size = Annotated[int | None, fastapi.Query(ge=0, description="Default: all events.")]


def notary_of(call: Call) -> Notary:
    return Notary(call.services.reads.ledger, call.services.folder)


async def unless_tampered(call: Call, ask: Callable[[Query], T]) -> T:
    try:
        return await call.query(ask)
    except Unverified as fault:
        raise Conflict(f"The server cannot vouch for the ledger. {fault}") from None


class Proof(Model):
    size: int
    hashes: list[str]
    """In base64, in the order of RFC 6962."""


class StoredCheckpoint(Model):
    size: int
    note: str
    key: str


class Key(Model):
    key: str


@routes.query("/key", "text/plain")
async def verifier_key(call: Call) -> Response:
    """The public key of checkpoints, as a signed-note verifier key."""
    return _text(await call.query(lambda query: notary_of(call).key(query.connection)))


@routes.command("POST", "/key", None, Key)
async def change_key(call: Call, body: Reason = Reason()) -> Response:
    """Sign from now on with this server's key, because the old one is lost or was given away."""
    key, current = await call.query(
        lambda query: (str((n := notary_of(call)).signer.key), n.key(query.connection))
    )

    def change(work: Work) -> dict[str, str]:
        administering.change_key(work, current, key)
        return {"key": key}

    return await call.command(change)


@routes.query("/checkpoint", "text/plain")
async def checkpoint(call: Call) -> Response:
    """A signed note that covers all committed events."""
    signed = await unless_tampered(call, lambda query: notary_of(call).sign(query.connection))
    return _text(signed.note)


@routes.query("/checkpoints", Page[StoredCheckpoint])
def list_checkpoints(
    query: Query,
    cursor: Annotated[int, fastapi.Query(ge=0, le=2**62, description="A tree size.")] = 0,
    limit: Annotated[int, fastapi.Query(ge=1, le=1000)] = 100,
) -> Page[Any]:
    """All that were ever signed, oldest first."""
    found = checkpoints_after(query.connection, cursor, limit + 1)
    more = str(found[limit - 1].size) if found[limit:] else None
    return Page.model_construct(items=[each._asdict() for each in found[:limit]], next=more)


@routes.query("/proof/inclusion", Proof)
async def inclusion_proof(
    call: Call, position: Annotated[int, fastapi.Query(ge=1)], size: Size = None
) -> Proof:
    """That the event at a position is in the tree of `size` events."""
    return await _proof(call, inclusion_spans, position, size, ("position", "size"))


@routes.query("/proof/consistency", Proof)
async def consistency_proof(
    call: Call,
    old: Annotated[int, fastapi.Query(alias="from", ge=0)],
    size: Annotated[int | None, fastapi.Query(alias="to", ge=0)] = None,
) -> Proof:
    """That the tree of `to` events begins with the tree of `from`."""
    return await _proof(call, consistency_spans, old, size, ("from", "to"))


async def _proof(
    call: Call,
    spans: Callable[[int, int], list[Span]],
    first: int,
    size: int | None,
    fields: tuple[str, str],
) -> Proof:
    def prove(query: Query) -> Proof:
        head = last_position(query.connection)
        wanted = head if size is None else size
        if wanted > head:
            raise Invalid(Problem(f"The ledger has only {head} events.", fields[1:]))
        if first > wanted:
            raise Invalid(Problem(f"It lies beyond a tree of {wanted} events.", fields[:1]))
        hashes = span_roots(query.connection, spans(first, wanted))
        return Proof(size=wanted, hashes=[in_base64(each) for each in hashes])

    return await unless_tampered(call, prove)


def _text(text: str) -> Response:
    return PlainTextResponse(text, headers={"Cache-Control": "no-store"})

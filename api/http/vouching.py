"""For routes that sign or prove."""

from collections.abc import Callable
from typing import TypeVar

from api.http.calls import Call, Query
from domain.audit.findings import Unverified
from domain.kernel.errors import Conflict
from infra.audit.notary import Notary

T = TypeVar("T")


def notary_of(call: Call) -> Notary:
    return Notary(call.services.reads.ledger, call.services.folder)


async def unless_tampered(call: Call, ask: Callable[[Query], T]) -> T:
    try:
        return await call.query(ask)
    except Unverified as fault:
        raise Conflict(f"The server cannot vouch for the ledger. {fault}") from None

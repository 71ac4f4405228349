"""Finding what a query is about, now or at a past moment."""

from datetime import datetime
from typing import TypeVar

from api.http.calls import Query
from domain.kernel.aggregates import Aggregate
from domain.kernel.errors import Invalid, NotFound, Problem
from domain.kernel.names import is_id, normalized
from domain.projects.project import project_id
from domain.schedules.spelling import local_instant
from projections.names import last_named
from projections.operations import position_at
from projections.projects import PROJECTS
from projections.tables import Row
from projections.views import Listing

A = TypeVar("A", bound=Aggregate)


def current(query: Query, listing: Listing, name: str, or_deleted: bool = False) -> Row:
    """Its view. History outlives deletion, so routes that read history say `or_deleted`."""
    local = normalized(name).removeprefix(f"{query.project}:")
    if row := listing.find(query.connection, query.project, local, or_deleted):
        return dict(row["view"])
    raise NotFound(f"There is no {listing.noun} {name!r} in {query.project}.")


def as_of(query: Query, kind: type[A], name: str, moment: str) -> A:
    position, local = position_of(query, moment), normalized(name).removeprefix(f"{query.project}:")
    id = (
        local
        if is_id(local)
        else last_named(query.connection, query.project, kind, local, position)
    )
    state = query.reads.ledger.state_at(id, position) if id else None
    is_it = state and state.scope == query.project and local in (state.id, state.label)
    if is_it and isinstance(state, kind) and not getattr(state, "deleted", False):
        return state
    raise NotFound(f"There was no {kind.stream_kind} {name!r} in {query.project} as of {moment}.")


def position_of(query: Query, moment: str) -> int:
    if moment.isascii() and moment.isdigit():
        if len(moment) > 18 or int(moment) > query.reads.ledger.head():
            message = f"The ledger has not reached position {moment}. For a date, write 2027-01-31."
            raise Invalid(Problem(message, ("as_of",)))
        return int(moment)
    return position_at(query.connection, instant(query, moment, "as_of"))


def instant(query: Query, text: str, field: str, zone: str | None = None) -> datetime:
    """A time without an offset is read in the project's zone, or outside a project in UTC."""
    try:
        return local_instant(text, zone or project_zone(query))
    except ValueError as error:
        raise Invalid(Problem(str(error), (field,))) from None


def project_zone(query: Query) -> str:
    row = PROJECTS.find(query.connection, query.project, project_id(query.project))
    return str(row["view"]["timezone"]) if row else "UTC"

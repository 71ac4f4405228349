"""Finding what a query is about, now or at a past moment."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple, TypeVar

from api.http.calls import Query
from commands.work import Reader
from domain.installation.installation import INSTALLATION
from domain.kernel.aggregates import AGGREGATE_KINDS, Aggregate
from domain.kernel.errors import Invalid, NotFound, Problem
from domain.kernel.names import is_id, normalized
from domain.projects.project import project_id
from domain.schedules.spelling import local_instant, read_date_or_time
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow
from infra.audit.past import past_reader
from projections.names import last_named
from projections.operations import position_at
from projections.paging import Where
from projections.projects import PROJECTS
from projections.tables import Row
from projections.views import Listing

A = TypeVar("A", bound=Aggregate)

_TICK = timedelta(microseconds=1)
_FRACTION = re.compile(r":[0-9]{2}\.([0-9]+)")


class Period(NamedTuple):
    after: int
    last: int | None
    starts: datetime | None

    def narrow(self, where: Where) -> Where:
        return where.given("position > %s", self.after or None).given("position <= %s", self.last)


def current(query: Query, listing: Listing, name: str, or_deleted: bool = False) -> Row:
    """Its view. History outlives deletion, so routes that read history say `or_deleted`."""
    local = normalized(name).removeprefix(f"{query.project}:")
    if row := listing.find(query.connection, query.project, local, or_deleted):
        return dict(row["view"])
    raise NotFound(f"There is no {listing.noun} {name!r} in {query.project}.")


def subject_id(query: Query, subject: str | None) -> str | None:
    """A name that nothing ever had is refused, since an empty history would read as a clean one."""
    if not subject:
        return None
    local = normalized(subject)
    if is_id(local) or local == INSTALLATION or local.partition(":")[0] in AGGREGATE_KINDS:
        return local
    local, head = local.removeprefix(f"{query.project}:"), query.reads.ledger.head()
    for kind in (Task, Workflow):
        if id := last_named(query.connection, query.project, kind, local, head):
            return id
    where = f"in {query.project}" if query.project else "outside a project. Give an id"
    raise NotFound(f"No task or workflow was ever named {subject!r} {where}.")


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


def position_of(query: Query, moment: str, field: str = "as_of") -> int:
    """That of the last event at or before a time or a position."""
    if not _is_position(moment):
        return position_at(query.connection, exact_instant(query, moment, field))
    if len(moment) > 18 or int(moment) > query.reads.ledger.head():
        message = f"The ledger has not reached position {moment}. For a date, write 2027-01-31."
        raise Invalid(Problem(message, (field,)))
    return int(moment)


def period(query: Query, since: str | None, until: str | None) -> Period:
    """Both ends are included: all of a date, and the very event at a position."""
    first = _edge(query, since, "from") if since else None
    last = _edge(query, until, "to") if until else None
    if isinstance(first, datetime) and isinstance(last, datetime) and first > last:
        raise Invalid(Problem(f"The period would end before {since}, where it starts.", ("to",)))
    if isinstance(first, int) and isinstance(last, int) and first > last:
        raise Invalid(Problem(f"Position {last} comes before {first}.", ("to",)))
    after = position_at(query.connection, first - _TICK) if isinstance(first, datetime) else None
    return Period(
        after=max(0, first - 1) if isinstance(first, int) else after or 0,
        last=position_at(query.connection, last) if isinstance(last, datetime) else last,
        starts=first if isinstance(first, datetime) else None,
    )


def _edge(query: Query, text: str, field: str) -> int | datetime:
    if _is_position(text):
        return position_of(query, text, field)
    moment = exact_instant(query, text, field)
    if field == "to" and not isinstance(day := read_date_or_time(text), datetime):
        return instant(query, str(day + timedelta(days=1)), field) - _TICK
    return moment


def _is_position(text: str) -> bool:
    return text.isascii() and text.isdigit()


def exact_instant(query: Query, text: str, field: str) -> datetime:
    """Schedules count whole seconds, but events are microseconds apart."""
    fraction = _FRACTION.search(text)
    microseconds = int(fraction[1][:6].ljust(6, "0")) if fraction else 0
    return instant(query, text, field) + microseconds * _TICK


@contextmanager
def reader_at(query: Query, moment: str | None) -> Iterator[Reader]:
    """Tasks, workflows and their settings as they were then; with no moment, as they are."""
    if moment is None:
        with query.reader() as reader:
            yield reader
    else:
        position = position_of(query, moment)
        yield past_reader(query.reads.ledger, query.connection, query.viewer.actor, position)


def instant(query: Query, text: str, field: str, zone: str | None = None) -> datetime:
    """A time without an offset is read in the project's zone, or outside a project in UTC."""
    try:
        return local_instant(text, zone or project_zone(query))
    except ValueError as error:
        raise Invalid(Problem(str(error), (field,))) from None


def project_zone(query: Query) -> str:
    row = PROJECTS.find(query.connection, query.project, project_id(query.project))
    return str(row["view"]["timezone"]) if row else "UTC"

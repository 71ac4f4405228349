"""A whole project's production at any moment, and the difference between two."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any, Literal, get_args

import fastapi

from api.http.calls import Call, Query
from api.http.finding import about, position_of
from api.http.inputs import AsOf
from api.http.reports import Format, Subject, report
from api.http.routing import PROJECT, Routes
from domain.audit.production import BESIDE_PRODUCTION, in_production, live_version
from domain.kernel.aggregates import Aggregate
from domain.kernel.events import EVENT_TYPES
from domain.kernel.model import Model
from domain.reader import Reader
from domain.tasks.diffs import PropertyChange, Snapshot
from domain.tasks.task import Task
from projections.names import BY_NAME, last_holders
from projections.paging import Keyset, Page, Paging, fitting
from projections.queries.diffs import code_of_subtasks, compare, with_code
from projections.tables import Row
from projections.touched import BY_SUBJECT, touched

routes = Routes("History", PROJECT)

SIFTED_AT_ONCE = 100  # each may hold a task's code

Kind = Literal["calendar", "project", "secret", "source", "task", "trigger", "workflow"]

_TO = "Its end, if it is a day, a minute or a second. Default: now."


class Part(Model, title="ProductionPart"):
    kind: Kind
    name: str
    id: str
    version: str | None
    values: dict[str, Any]
    """A task's `code` is its script's, if it runs one."""
    subtasks: dict[str, str]
    """The code of each, by its path."""


class PartChange(Model):
    kind: Kind
    name: str
    id: str
    change: Literal["added", "changed", "removed"]
    previous_version: str | None
    version: str | None
    diff: str
    properties: dict[str, PropertyChange]


@routes.query("/production", Page[Part])
async def production(
    call: Call,
    paging: Paging,
    as_of: AsOf = None,
    kind: Kind | None = None,
    format: Format = "json",
) -> Any:
    """All that was in production: tasks, workflows, calendars, triggers, credentials and the
    project's own settings and members.
    """
    position = await call.query(lambda query: _position(query, as_of, "as_of"))

    def read(query: Query, paging: Paging) -> Page[Any]:
        def parts(rows: list[Row]) -> list[tuple[Row, Part]]:
            states = query.reads.ledger.states_at([row["id"] for row in rows], position)
            with query.reader() as reader:
                named = ((row, states[row["id"]]) for row in rows)
                return [
                    (row, _part(reader, row, state, values))
                    for row, state in named
                    if state.label == row["name"] and (values := in_production(state))
                ]

        def candidates(paging: Paging) -> Page[Any]:
            return last_holders(query.connection, query.project, kind, position, paging)

        return _sifted(candidates, BY_NAME, parts, paging)

    return await report(call, format, paging, Part, read)


@routes.query("/difference", Page[PartChange], costly=True)
async def production_difference(
    call: Call,
    paging: Paging,
    since: Annotated[str, fastapi.Query(alias="from", description="A time or a position.")],
    until: Annotated[str | None, fastapi.Query(alias="to", description=_TO)] = None,
    subject: Subject = None,
    format: Format = "json",
) -> Any:
    """How production as of one moment differs from production as of another."""
    ends = await call.query(lambda q: (_position(q, since, "from"), _position(q, until, "to")))
    types = {e for e in EVENT_TYPES.values() if e.stream_kind in get_args(Kind)}
    types -= {*BESIDE_PRODUCTION}

    def read(query: Query, paging: Paging) -> Page[Any]:
        def candidates(paging: Paging) -> Page[Any]:
            scope = about(query, subject).where().add("project = %s", query.project)
            return touched(query.connection, scope, types, (min(ends), max(ends)), paging)

        return _sifted(candidates, BY_SUBJECT, partial(_differences, query, *ends), paging)

    return await report(call, format, paging, PartChange, read)


def _part(reader: Reader, row: Row, state: Aggregate, values: Snapshot) -> Part:
    subtasks = (
        code_of_subtasks(reader, state.live) if isinstance(state, Task) and state.live else {}
    )
    shown = {"version": live_version(state), "values": with_code(reader, values)}
    return Part(**row, **shown, subtasks=subtasks)


def _differences(
    query: Query, first: int, second: int, rows: list[Row]
) -> list[tuple[Row, PartChange]]:
    ids = [row["subject"] for row in rows]
    olds, news = (query.reads.ledger.states_at(ids, position) for position in (first, second))
    found = []
    with query.reader() as reader:
        for row, id in zip(rows, ids, strict=True):
            old, new = olds.get(id), news.get(id)
            before, after, state = in_production(old), in_production(new), new or olds[id]
            if before == after and live_version(old) == live_version(new):
                continue
            labels = (f"{state.label} at {position}" for position in (first, second))
            difference = compare(reader, query.project, before, after, *labels)
            change = PartChange(
                kind=state.stream_kind,
                name=state.label,
                id=id,
                change="changed" if before and after else "added" if after else "removed",
                previous_version=live_version(old),
                version=live_version(new),
                diff=difference.code,
                properties=difference.properties,
            )
            found.append((row, change))
    return found


def _position(query: Query, moment: str | None, field: str) -> int:
    return query.reads.ledger.head() if moment is None else position_of(query, moment, field)


def _sifted(
    candidates: Callable[[Paging], Page[Any]],
    order: Keyset,
    sift: Callable[[list[Row]], Iterable[tuple[Row, Any]]],
    paging: Paging,
) -> Page[Any]:
    """A full page, from candidates of which only some make an item."""
    cursor: str | None = None  # after the latest item, if any candidate follows it

    def items() -> Iterator[Any]:
        nonlocal cursor
        page = candidates(paging)
        while True:
            for start in range(0, len(page.items), SIFTED_AT_ONCE):
                for row, item in sift(page.items[start : start + SIFTED_AT_ONCE]):
                    cursor = page.next if row is page.items[-1] else order.cursor_after(row)
                    yield item
            if not page.next:
                cursor = None
                return
            page = candidates(paging._replace(cursor=page.next))

    shown = fitting(islice(items(), paging.limit))
    return Page.model_construct(items=shown, next=cursor)

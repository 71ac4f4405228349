"""Finding events by project, actor, type, subject and command, at a cost that follows the page.

The operation log is indexed by project, by type and by stripe: one project, actor and type. A page
merges one short scan for each value that is selected, however rare or common they are.

Its packed rows have the same orders. They are packed oldest first and never come back, so a reader
who asks the table first misses none, with or without a snapshot.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import orjson

from domain.instances.instance import Instance
from domain.runs.run import Run
from domain.subscribers.selection import Selection
from domain.triggers.occurrence import Occurrence
from domain.workflows.workflow import Workflow
from projections.event_streams import stream_events
from projections.merging import merged
from projections.packed import ROWS, key_of, prefix_of
from projections.paging import Where, unseen
from projections.sorted_maps import EVERYTHING, SortedMap, Span
from projections.tables import Connection, Row

LAST_POSITION = 2**62
STREAMS_A_READ = 500

PACKED_SUBJECTS = tuple(f"{kind.stream_kind}_" for kind in (Instance, Run, Occurrence))

# Each stripe is found by one step through the index, from the one before it.
_STRIPES = """
    WITH RECURSIVE found(prefix, value) AS (
        SELECT prefix, prefix FROM ({prefixes}) given(prefix)
        UNION ALL
        SELECT prefix, stripe FROM found, LATERAL (
            SELECT stripe FROM operations WHERE stripe > value ORDER BY stripe LIMIT 1
        ) following WHERE starts_with(stripe, prefix)
    )
    SELECT value FROM found WHERE value <> prefix {of_types}
"""
_GIVEN = f'SELECT unnest({unseen("text[]")}) COLLATE "C"'
_EVERY_PROJECT = "SELECT '' COLLATE \"C\" UNION ALL SELECT name FROM projects"


class About(NamedTuple):
    """Any of some things, and one command. What is left empty does not narrow."""

    subjects: Collection[str] = ()
    workflows: Collection[str] = ()
    """With their tasks."""
    batch: str | None = None

    @classmethod
    def things(cls, ids: Collection[str]) -> "About":
        workflows = {id for id in ids if id.startswith(Workflow.stream_kind)}
        return cls({*ids} - workflows, workflows)

    def where(self) -> Where:
        where, either = Where(batch=self.batch), Where()
        for column, ids in (("subject", self.subjects), ("workflow_id", self.workflows)):
            if len(ids) == 1:  # an equality keeps the index's order
                either.add(f"{column} = %s", *ids)
            elif ids:
                either.add(f"{column} = ANY(%s)", list(ids))
        if either.values:
            where.add(" OR ".join(either.conditions[1:]), *either.values)
        return where


ANYTHING = About()


def stripe_of(project: str | None, actor: str, type: str) -> str:
    """No name holds a slash."""
    return f"{project or ''}/{actor}/{_short(type)}"


def packed_map(name: str) -> SortedMap:
    return SortedMap("packed_operations", name)


def position_key(position: int) -> str:
    return f"{min(position, 10**12 - 1):012}"


def packed_entries(row: Row) -> Iterator[tuple[str, str, str]]:
    """All that a row says besides `before` and `after` is in its event.

    So is an occurrence's id. That may be erased, so it is left out.
    """
    at, stripe = position_key(row["position"]), row["stripe"]
    after = {name: value for name, value in row["after"].items() if name != "id"}
    yield ROWS, at, orjson.dumps([row["before"], after]).decode()
    yield "stripes", stripe, ""
    yield "batch", key_of(row["batch"], at), stripe
    for column in ("project", "type", "stripe", "time"):
        yield column, key_of(row[column], at), ""


def positions(
    connection: Connection,
    selection: Selection,
    about: About = ANYTHING,
    after: int = 0,
    last: int = LAST_POSITION,
    *,
    limit: int,
    newest: bool = False,
) -> list[int]:
    """Those of the first events that match, in order of position or newest first."""
    if any(about):
        narrow = about.where()
        where = _matching(selection).add("position > %s AND position <= %s", after, last)
        where.add(str(narrow), *narrow.values)
    else:
        where = _first_matching(selection, limit, after, last, newest)
    query = f"""
        SELECT {packed_map(ROWS).last_key_sql()} AS packed, array_to_json(ARRAY(
            SELECT position FROM operations WHERE {where}
            ORDER BY position {"DESC" * newest} LIMIT {limit:d}
        )) AS found
    """
    [row] = connection.execute(query, where.values)
    found: list[int] = row["found"]
    if len(found) == limit:
        after, last = (found[-1], last) if newest else (after, found[-1])
    if after < (last := min(last, int(row["packed"] or 0))):
        packed = islice(_packed(connection, selection, about, after, last, newest), limit)
        found = sorted({*found, *packed}, reverse=newest)[:limit]
    return found


def counts(
    connection: Connection, after: int, last: int, project: str | None = None
) -> Counter[tuple[str, str]]:
    """Of the events between two positions, by project (or "") and short type."""
    where = Where(project=project).add("position > %s AND position <= %s", after, last)
    query = f"""
        SELECT {packed_map(ROWS).last_key_sql()} AS packed, json_object_agg(stripe, count) AS found
        FROM (SELECT stripe, count(*) FROM operations WHERE {where} GROUP BY 1) counted
    """
    [row] = connection.execute(query, where.values, prepare=False)
    by_stripe = Counter[str](row["found"])
    if after < (last := min(last, int(row["packed"] or 0))):
        selection = Selection(frozenset([project]) if project else None)
        stripes = _packed_stripes(connection, selection)
        spans = [_between(after, last).under(prefix_of(stripe)) for stripe in stripes]
        packed = packed_map("stripe").counts(connection, spans)
        by_stripe += Counter(dict(zip(stripes, packed, strict=True)))
    found = Counter[tuple[str, str]]()
    for stripe, count in by_stripe.items():
        of_project, _, type = stripe.split("/")
        found[of_project, type] += count
    return found


def _packed(
    connection: Connection, selection: Selection, about: About, after: int, last: int, newest: bool
) -> Iterable[int]:
    if about.subjects or about.workflows:
        found = (at for at in _of_streams(connection, selection, about) if after < at <= last)
        return sorted(found, reverse=newest)
    projects, types, actor = selection
    values: Iterable[str]
    if about.batch:
        order, values = "batch", [about.batch]
    elif actor or (projects is not None and types is not None):
        order, values = "stripe", _packed_stripes(connection, selection)
    elif projects is not None:
        order, values = "project", projects
    elif types is not None:
        order, values = "type", types
    else:
        return range(last, after, -1) if newest else range(after + 1, last + 1)  # there are no gaps
    prefixes = list(map(prefix_of, values))
    entries = merged(connection, packed_map(order), prefixes, _between(after, last), newest)
    return (int(at) for at, stripe in entries if not stripe or _admits(selection, stripe))


def _of_streams(connection: Connection, selection: Selection, about: About) -> Iterator[int]:
    ids = [id for id in about.subjects if id.startswith(PACKED_SUBJECTS)]
    for start in range(0, len(ids), STREAMS_A_READ):
        for events in stream_events(connection, ids[start : start + STREAMS_A_READ]).values():
            for event in events:
                told = orjson.loads(event.state)
                stripe = stripe_of(told.get("project"), told["actor"], event.type)
                if about.batch in (None, told["correlationid"]) and _admits(selection, stripe):
                    yield event.position


def _packed_stripes(connection: Connection, selection: Selection) -> list[str]:
    projects = selection.projects
    prefixes = [""] if projects is None else [f"{project}/" for project in projects]
    scans = packed_map("stripes").scans(connection, list(map(EVERYTHING.under, prefixes)))
    return [stripe for scan in scans.values() for stripe, _ in scan if _admits(selection, stripe)]


def _admits(selection: Selection, stripe: str) -> bool:
    project, actor, type = stripe.split("/")
    return (
        (selection.projects is None or project in selection.projects)
        and (selection.types is None or f"flowledger.{type}" in selection.types)
        and selection.actor in (None, actor)
    )


def _between(after: int, last: int) -> Span:
    return Span(position_key(after + 1), position_key(last + 1))


def _matching(selection: Selection) -> Where:
    """For use beside a narrower condition, such as one subject."""
    where = Where(actor=selection.actor)
    for column, values in (("project", selection.projects), ("type", selection.types)):
        where.given(f"{column} = ANY(%s)", None if values is None else list(values))
    return Where().add(f"({where}) IS TRUE", *where.values)  # which no index serves


def _first_matching(selection: Selection, limit: int, after: int, last: int, newest: bool) -> Where:
    """A condition that the first `limit` matches meet, in order of position or newest first."""
    if (chosen := _scans(selection)) is None:
        return Where().add("position > %s AND position <= %s", after, last)
    column, values_query, values = chosen
    ends = [(f"position > {unseen('bigint')}", after), (f"position <= {unseen('bigint')}", last)]
    (near, start), (far, end) = reversed(ends) if newest else ends
    way = "DESC" * newest
    # Given an equality, the planner may walk the whole log in order of position.
    scan = f"""SELECT position FROM operations WHERE {column} BETWEEN value AND value AND {near}
               ORDER BY {column} {way}, position {way} LIMIT"""
    first = f"WHERE {far} ORDER BY position {way} LIMIT {limit:d}"
    # Only the scans that start earliest can have a part in the page.
    earliest = f"SELECT value FROM ({values_query}) given(value), LATERAL ({scan} 1) one {first}"
    merged = f"SELECT position FROM ({earliest}) earliest, LATERAL ({scan} {limit:d}) page {first}"
    return Where().add(f"position = ANY(ARRAY({merged}))", *values, start, end, start, end)


def _scans(selection: Selection) -> tuple[str, str, list[object]] | None:
    """The column whose index serves, and a query for the values to scan, with its parameters."""
    projects, types, actor = selection
    if actor or (projects is not None and types is not None):
        return "stripe", *_stripes(projects, types, actor)
    for column, values in (("project", projects), ("type", types)):
        if values is not None:
            return column, _GIVEN, [list(values)]
    return None


def _stripes(
    projects: Iterable[str] | None, types: Iterable[str] | None, actor: str | None
) -> tuple[str, list[object]]:
    values: list[object] = [f"/{actor}/" if actor else "/"]
    values += [] if projects is None else [list(projects)]
    values += [] if types is None else [list(map(_short, types))]
    names = _EVERY_PROJECT if projects is None else _GIVEN
    query = _STRIPES.format(
        prefixes=f"SELECT name || %s::text FROM ({names}) projects(name)",
        of_types="" if types is None else "AND split_part(value, '/', 3) = ANY(%s)",
    )
    return query, values


def _short(type: str) -> str:
    return type.removeprefix("flowledger.")

"""Finding events by project, actor and type, at a cost that follows the page's size.

The operation log is indexed by project, by type and by stripe: one project, actor and type. A page
merges one short scan for each value that is selected, however rare or common they are.
"""

from collections.abc import Iterable

from domain.subscribers.selection import Selection
from projections.paging import Where, unseen

LAST_POSITION = 2**62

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


def stripe_of(project: str | None, actor: str, type: str) -> str:
    """No name holds a slash."""
    return f"{project or ''}/{actor}/{_short(type)}"


def matching(selection: Selection) -> Where:
    """For use beside a narrower condition, such as one subject."""
    where = Where(actor=selection.actor)
    for column, values in (("project", selection.projects), ("type", selection.types)):
        where.given(f"{column} = ANY(%s)", None if values is None else list(values))
    return Where().add(f"({where}) IS TRUE", *where.values)  # which no index serves


def first_matching(
    selection: Selection, limit: int, after: int, last: int = LAST_POSITION, newest: bool = False
) -> Where:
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

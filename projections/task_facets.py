"""What tasks are filtered and sorted by.

The rows are narrow, so a scan of them all is quick. One is written only when it changes, so a save
of new code touches neither this table nor its indexes.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from domain.schedules.definition import Schedule
from domain.schedules.timetable import timetable
from domain.search.terms import SORTS, Search, Sort, Term
from domain.tasks.task import DEPENDANTS, Task
from projections.paging import Keyset, Page, Paging, Where, containing
from projections.tables import ID, Connection, Projection, Row

_NEVER_NULL = ("type", "owner", "state", "cycle", "priority")
# A name's pairs of neighbouring letters, at even and then at odd places. No name holds a slash.
_PAIRS = r"""string_to_array(
    regexp_replace(folded_name || '/' || substr(folded_name, 2), '[^/][^/]', '\&/', 'g'), '/')"""
_LONG_AGO = datetime(1970, 1, 1, tzinfo=UTC)


def _order(by: str) -> str:
    return "name, id" if by == "name" else f"{by}, name"


TASK_FACETS = Projection(
    "task_facets",
    {
        "id": ID,
        "project": ID,
        "deleted": "boolean",
        "frozen": "boolean",
        "orphaned": "boolean",
        "priority": "integer",
        "folded_name": ID,
        "name": ID,
        "workflow_id": ID,
        "folder": ID,  # only of a task that stands alone
        "type": ID,
        "owner": ID,
        "state": ID,
        "cycle": ID,
        "starts_at": "timestamptz",
        "ends_at": "timestamptz",
        "tags": "text[]",
        "sources": "text[]",
    },
    indexes=[
        *(f"(project, {_order(by)})" for by in SORTS["tasks"]),
        "(workflow_id, name) WHERE workflow_id IS NOT NULL",
        "(project, folder, name) WHERE workflow_id IS NULL AND NOT deleted",
        *(f"(project, name) WHERE {flag}" for flag in ("frozen", "orphaned")),
        *(f"(project, {at}) WHERE {at} IS NOT NULL" for at in ("starts_at", "ends_at")),
        *(f"USING gin ({many}) WHERE {many} IS NOT NULL" for many in ("tags", "sources")),
        f"USING gin (({_PAIRS})) WITH (gin_pending_list_limit = 256)",  # each search reads it
    ],
)


@TASK_FACETS.mirrors(Task, if_changed=True)
def facets(task: Task) -> Row:
    """Settings are the draft's, as the list shows them. The schedule is the one that ticks."""
    definition, ticking = task.draft.definition, task.live and task.live.inherited.schedule
    schedule = ticking if task.live else definition.schedule
    starts_at, ends_at = _effective_range(ticking) if ticking else (None, None)
    return {
        "id": task.id,
        "project": task.project,
        "deleted": task.deleted,
        "frozen": task.hold is not None,
        "orphaned": bool(task.lost_upstreams),
        "priority": definition.priority,
        "folded_name": task.name.casefold(),
        "name": task.name,
        "workflow_id": task.workflow_id,
        "folder": None if task.workflow_id else task.folder,
        "type": definition.type or "",
        "owner": task.owner,
        "state": task.status,
        "cycle": schedule.kind if schedule else "none",
        "starts_at": starts_at,
        "ends_at": ends_at,
        "tags": definition.tags or None,
        "sources": definition.all_sources or None,
    }


def _effective_range(schedule: Schedule) -> tuple[datetime | None, datetime | None]:
    if not (schedule.start or schedule.end or schedule.cycle == "once"):
        return None, None
    ticks = timetable(schedule, str(schedule.timezone))
    only_tick = ticks.next_after(_LONG_AGO) if schedule.cycle == "once" else None
    return ticks.starts_at, only_tick or ticks.ends_at


def tasks(
    connection: Connection, project: str, search: Search, now: datetime, paging: Paging
) -> Page[Any]:
    sort = search.sort or Sort(by="name")
    where = matching(project, search.terms, now).add("NOT deleted")
    keyset = Keyset(TASK_FACETS, _order(sort.by) + " DESC" * sort.descending)
    keyset.resume(where, paging.cursor)
    query = f"""
        SELECT {", ".join(keyset.columns)}, (SELECT view FROM tasks WHERE id = task_facets.id)
        FROM task_facets WHERE {where} ORDER BY {keyset.order_by} LIMIT {paging.limit + 1:d}
    """
    # Not prepared: the best plan depends on how common the values are.
    return keyset.fetch(connection, query, where.values, paging.limit, prepare=False)


def ids_by_name(connection: Connection, ids: Iterable[str]) -> list[str]:
    query = """SELECT string_agg(id, ' ' ORDER BY name) AS ids
               FROM string_to_table(%s, ' ') wanted(id) JOIN task_facets USING (id)"""
    [found] = connection.execute(query, [" ".join(ids)], prepare=False)
    return str(found["ids"] or "").split()


def matching(project: str, terms: Iterable[Term], now: datetime) -> Where:
    """Conditions on `task_facets`. Workflows are given by id."""
    where, excluded = Where(project=project), defaultdict[str, set[Any]](set)
    for term in terms:
        if term.negated and term.field in _NEVER_NULL and term.comparison == "=":
            values = map(int, term.values) if term.field == "priority" else term.values
            excluded[term.field].update(values)
        else:
            require(where, term, *_condition(project, term, now))
    for column, unwanted in excluded.items():
        where.add(*_none_of(column, sorted(unwanted)))
    return where


def require(where: Where, term: Term, condition: str, *values: object) -> None:
    if term.negated:  # a plain NOT lets PostgreSQL plan an anti-join
        is_subquery = condition.startswith("EXISTS")
        condition = f"NOT {condition}" if is_subquery else f"({condition}) IS NOT TRUE"
    where.add(condition, *values)


def one_of(column: str, values: Iterable[object]) -> tuple[Any, ...]:
    """`IN` with one value is an equality, which keeps an index's order."""
    listed = list(values)
    return f"{column} IN ({', '.join(['%s'] * len(listed))})", *listed


def _none_of(column: str, in_order: Sequence[object]) -> tuple[Any, ...]:
    """As the ranges around them, which an index serves, and which are seen to be empty at once."""
    between = [f"{column} > %s AND {column} < %s"] * (len(in_order) - 1)
    ranges = " OR ".join([f"{column} < %s", *between, f"{column} > %s"])
    return ranges, *(value for value in in_order for _ in range(2))


def _name_holds(text: str, indexed: bool) -> Where:
    where = Where().add("folded_name LIKE %s", containing(text))
    if indexed and (last := len(text) - 2) >= 0:
        # Three pairs are enough. The planner would take a common word with more for a rare one.
        where.add(f"{_PAIRS} @> %s::text[]", [text[at : at + 2] for at in {0, last // 2, last}])
    return where


def _condition(project: str, term: Term, now: datetime) -> tuple[Any, ...]:
    values = list(term.values)
    match term.field:
        case "frozen" | "orphaned":
            return (term.field,)
        case "name":
            parts = [_name_holds(value.casefold(), indexed=not term.negated) for value in values]
            return " OR ".join(map(str, parts)), *(value for part in parts for value in part.values)
        case "workflow":
            return one_of("workflow_id", values)
        case "priority" if term.comparison != "=":
            return f"priority {term.comparison} %s", int(values[0])
        case "priority":
            return one_of("priority", map(int, values))
        case "tag":
            return "tags && %s::text[]", values
        case "engine":
            of_engine = """SELECT name COLLATE "default" FROM sources
                           WHERE project = %s AND NOT deleted AND view ->> 'engine' = ANY(%s)"""
            return f"sources IS NOT NULL AND sources && ARRAY({of_engine})", project, values
        case "expired":
            return "ends_at < %s OR starts_at > %s", now, now
        case "expiring":
            return "ends_at BETWEEN %s AND %s", now, now + timedelta(days=max(map(int, values)))
        case "referenced":
            dependants = f"index_entries e WHERE e.name = '{DEPENDANTS.name}'"
            return (f"EXISTS (SELECT FROM {dependants} AND e.key = task_facets.id)",)
        case "baseline":
            members = "baseline_tasks b WHERE b.project = %s AND b.name = ANY(%s)"
            return f"EXISTS (SELECT FROM {members} AND b.task_id = task_facets.id)", project, values
    return one_of(term.field, values)

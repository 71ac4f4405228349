"""Lists of instances, filtered by their own columns and by their tasks' facets."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, get_args

from domain.instances.events import Kind
from domain.instances.instance import State
from domain.search.terms import Search, Term
from projections.instances import INSTANCES
from projections.merging import merged_page
from projections.paging import Page, Paging, Where
from projections.tables import Connection
from projections.task_facets import matching, one_of, require

# Up to so many tasks are each looked up. More are common enough to meet on a walk back in time,
# which checks each instance against a set of their ids, or if that is too big, against the table.
FEW_TASKS = 300
MOST_TASKS_IN_A_SET = 12_000


def instances(
    connection: Connection, project: str, search: Search, now: datetime, paging: Paging
) -> Page[Any]:
    """Tasks, workflows and runs are given by id, and are known to be in the project."""
    among = {"state": set(get_args(State)), "kind": set(get_args(Kind))}
    where, of_tasks = Where(), list[Term]()
    for term in map(_as_state, search.terms):
        match term.field:
            case "state" | "kind" | "task" | "parent" | "run" if not term.negated:
                column = "task_id" if term.field in ("task", "parent") else term.field
                among[column] = among.get(column, set(term.values)) & set(term.values)
            case "state" | "kind":
                among[term.field] -= set(term.values)
            case "task" | "parent":
                require(where, term, *one_of("task_id", term.values))
            case "run" | "id":
                require(where, term, *one_of(term.field, term.values))
            case "from":
                require(where, term, "scheduled_at >= %s", min(_times(term)))
            case "to":
                require(where, term, "scheduled_at < %s", max(_times(term)))
            case _:
                of_tasks.append(term)
    if of_tasks:
        _narrow_to_tasks(connection, project, matching(project, of_tasks, now), among, where)
    if not among.keys() & {"task_id", "run"}:  # naming one scope lets the right index serve
        where.add("project = %s", project)
    oldest_first = search.sort and not search.sort.descending
    order = "scheduled_at, id" if oldest_first else "scheduled_at, id DESC"
    return merged_page(connection, INSTANCES, among, where, order, paging)


def _as_state(term: Term) -> Term:
    return term.replace(field="state", values=("frozen",)) if term.field == "frozen" else term


def _times(term: Term) -> Sequence[datetime]:
    return [datetime.fromisoformat(value) for value in term.values]


def _narrow_to_tasks(
    connection: Connection, project: str, facets: Where, among: dict[str, set[str]], where: Where
) -> None:
    if not among.keys() & {"task_id", "run"}:
        query = f"""SELECT count(*), string_agg(id, ' ') AS ids FROM (
            SELECT id FROM task_facets WHERE {facets} LIMIT {MOST_TASKS_IN_A_SET + 1}
        ) found"""
        [found] = connection.execute(query, facets.values, prepare=False)
        if found["count"] <= FEW_TASKS:
            among |= _in_use(connection, project, among)
            among["task_id"] = set((found["ids"] or "").split())
            return
        if found["count"] <= MOST_TASKS_IN_A_SET:  # IS TRUE makes it a hash, and not a join
            where.add("(task_id IN (SELECT string_to_table(%s, ' '))) IS TRUE", found["ids"])
            return
    where.add(f"task_id IN (SELECT id FROM task_facets WHERE {facets})", *facets.values)


def _in_use(
    connection: Connection, project: str, among: dict[str, set[str]]
) -> dict[str, set[str]]:
    """Leaving out the states and kinds that no instance has saves a probe of each for each task."""
    query = """
        SELECT s AS state, k AS kind FROM unnest(%s::text[]) s, unnest(%s::text[]) k, LATERAL (
            SELECT FROM instances WHERE project = %s AND state = s AND kind = k
            ORDER BY scheduled_at LIMIT 1
        ) one
    """
    values = [list(among["state"]), list(among["kind"]), project]
    rows = connection.execute(query, values).fetchall()
    return {column: {row[column] for row in rows} for column in ("state", "kind")}

"""The operation log: who did what to which thing, with the values before and after.

It has a row for every event, so it is also the index by which the feed is filtered.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from pydantic_core import to_jsonable_python

from domain.installation.installation import ClockConfirmed
from domain.kernel.aggregates import Aggregate, Change
from domain.kernel.events import Event
from domain.kernel.model import Model, Written
from domain.subscribers.selection import Selection
from domain.tasks.events import VersionDescribed
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow, WorkflowVersionDescribed
from projections.events import with_envelopes
from projections.paging import Keyset, Page, Paging, Where, select_page
from projections.selections import LAST_POSITION, first_matching, matching, stripe_of
from projections.tables import ID, Connection, Projection, Row

LONGEST_TEXT = 2000


class OperationView(Model):
    position: int
    time: datetime
    type: str
    actor: str
    token: str | None
    project: str | None
    subject: str
    name: str
    reason: str | None
    batch: str
    """Shared by all that one command did."""
    before: dict[str, Any]
    after: dict[str, Any]


OPERATIONS = Projection(
    "operations",
    {
        "position": "bigint",
        "time": "timestamptz",
        "type": ID,
        "actor": ID,
        "token": "text",
        "project": ID,
        "subject": ID,
        "name": "text",
        "reason": "text",
        "batch": ID,
        "before": "json",
        "after": "json",
        "workflow_id": ID,
        "stripe": ID,
    },
    key=["position"],
    indexes=[
        "(subject, position)",
        "(project, position)",
        "(type, position)",
        "(stripe, position)",
        "(batch, position)",
        "(time, position)",
        "(workflow_id, position) WHERE workflow_id IS NOT NULL",
    ],
    rows="append",
    version=2,
)


@OPERATIONS.follows(Event)
def operation(change: Change[Aggregate]) -> Iterator[Row]:
    fact, state = change.fact, change.after
    before, after = differences(change.before, state)
    if isinstance(event := fact.event, VersionDescribed | WorkflowVersionDescribed):
        name = f"{event.version}.description"  # no state holds those of old versions
        before[name], after[name] = _shown(event.previous), _shown(event.description)
    yield {
        "position": fact.position,
        "time": fact.time,
        "type": fact.event.event_type,
        "actor": fact.actor,
        "token": fact.token_id,
        "project": fact.project,
        "subject": fact.subject,
        "name": state.label,
        "reason": fact.reason,
        "batch": fact.correlation_id,
        "before": before,
        "after": after,
        "workflow_id": workflow_id_of(state),
        "stripe": stripe_of(fact.project, fact.actor, fact.event.event_type),
    }


def workflow_id_of(state: Aggregate) -> str | None:
    if isinstance(state, Task):
        return state.workflow_id
    return state.id if isinstance(state, Workflow) else None


def concerning(ids: Sequence[str]) -> Where:
    """The rows about any of these. Those of a workflow include its tasks'."""
    columns = ("workflow_id" if id.startswith(Workflow.stream_kind) else "subject" for id in ids)
    return Where().add(" OR ".join(f"{column} = %s" for column in columns), *ids)


def differences(old: Aggregate | None, new: Aggregate) -> tuple[Row, Row]:
    """The audited values that differ. A definition's keys count one by one."""
    was, now = old.audited() if old else {}, new.audited()
    before: Row = {}
    after: Row = {}
    for name in was | now:
        a, b = was.get(name), now.get(name)
        if a is b or a == b or (old is None and not b):
            continue
        if isinstance(b, Written):
            x, y = a.as_written() if a else {}, b.as_written()
            for key in x | y:
                if x.get(key) != y.get(key):
                    before[key], after[key] = _shown(x.get(key)), _shown(y.get(key))
        else:
            before[name], after[name] = _shown(a), _shown(b)
    return before if old else {}, after


def _shown(value: object) -> object:
    if isinstance(value, str):
        rest = len(value) - LONGEST_TEXT
        return f"{value[:LONGEST_TEXT]}… ({rest:,} more characters)" if rest > 0 else value
    return to_jsonable_python(value)


def operations(
    connection: Connection,
    selection: Selection,
    about: Where,
    period: tuple[int, int | None],
    newest: bool,
    paging: Paging,
) -> Page[Any]:
    """`about` may narrow them by `subject`, `workflow_id` or `batch`."""
    after, last = period[0], LAST_POSITION if period[1] is None else period[1]
    if (seen := paging.number) is not None:
        after, last = (after, min(last, seen - 1)) if newest else (max(after, seen), last)
    if about.values:
        where = matching(selection).add("position > %s AND position <= %s", after, last)
        where.add(str(about), *about.values)
    else:
        where = first_matching(selection, paging.limit + 1, after, last, newest)
    columns, order = ", ".join(OperationView.model_fields), "position" + " DESC" * newest
    return select_page(connection, OPERATIONS, columns, where, order, Paging(paging.limit))


def envelopes(connection: Connection, where: Where, after: int, limit: int) -> list[Row]:
    """The `position` and exact bytes (`state`) of the matching events, oldest first.

    They end at a page's bytes too, and then the last one `is_followed`.
    """
    query = f"SELECT position FROM operations WHERE {where} AND position > %s ORDER BY 1 LIMIT %s"
    rows = connection.execute(query, [*where.values, after, limit]).fetchall()
    page = enumerate(with_envelopes(connection, rows), 1)
    return [row | {"is_followed": number < len(rows)} for number, row in page]


def subjects_touched(connection: Connection, where: Where, paging: Paging) -> Page[Any]:
    keyset = Keyset(OPERATIONS, "subject")
    keyset.resume(where, paging.cursor)
    # Materialized, or the planner may walk the whole ledger in the order of its subjects.
    query = f"""
        WITH touched AS MATERIALIZED (SELECT subject FROM operations WHERE {where})
        SELECT DISTINCT subject FROM touched ORDER BY subject LIMIT {paging.limit + 1:d}
    """
    return keyset.page(connection.execute(query, where.values).fetchall(), paging.limit)


def position_at(connection: Connection, moment: datetime) -> int:
    """That of the last event at or before a time. Times go back only where a clock is confirmed."""
    query = """
        SELECT position FROM operations WHERE time <= %(moment)s AND position + 0 >= (
            SELECT coalesce(max(position + 0), 0) FROM operations
            WHERE type = %(confirmed)s AND time <= %(moment)s
        ) ORDER BY time DESC, position DESC LIMIT 1
    """  # `+ 0` keeps the planner from walking the whole ledger by position
    values = {"moment": moment, "confirmed": ClockConfirmed.event_type}
    row = connection.execute(query, values).fetchone()
    return row["position"] if row else 0


def subjects_later_than(connection: Connection, moment: datetime) -> dict[str, list[str]]:
    """The ids of all that has an event after a time, by their kind of stream."""
    query = """SELECT split_part(type, '.', 2) AS kind, array_agg(DISTINCT subject) AS ids
               FROM operations WHERE time > %s GROUP BY 1"""
    return {row["kind"]: row["ids"] for row in connection.execute(query, [moment])}

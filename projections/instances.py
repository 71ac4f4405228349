"""The current state of instances."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, get_args

from domain.instances.events import Kind
from domain.instances.holds import Hold
from domain.instances.instance import Instance, State
from projections.paging import Keyset, Page, Paging, Where
from projections.tables import ID, Connection
from projections.views import Listing, View


class InstanceView(View):
    id: str
    task: str
    task_id: str
    run: str
    kind: Kind
    state: State
    waiting_for: str | None
    scheduled_at: datetime
    version: str
    priority: int
    attempts: int
    hold: Hold | None
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    outputs: dict[str, str]
    message: str | None


INSTANCES = Listing(
    "instances",
    Instance,
    InstanceView,
    {"task_id": ID, "run": ID, "state": ID, "kind": ID, "scheduled_at": "timestamptz"},
    lambda instance: {
        "task_id": instance.task_id,
        "run": instance.run,
        "state": instance.state,
        "kind": instance.kind,
        "scheduled_at": instance.scheduled_at,
    },
    indexes=[
        f"({scope}, state, kind, scheduled_at, id)" for scope in ("project", "task_id", "run")
    ],
)

_NEWEST_FIRST = Keyset(INSTANCES, "scheduled_at, id DESC")


def instances(
    connection: Connection,
    where: Where,
    states: Sequence[State],
    kinds: Sequence[Kind],
    paging: Paging,
) -> Page[Any]:
    """Merges one short index scan for each state and kind. So three indexes serve every mix of
    those filters, and a page costs the same however rare its instances are.
    """
    _NEWEST_FIRST.resume(where, paging.cursor)
    first = f"ORDER BY {_NEWEST_FIRST.order_by} LIMIT {paging.limit + 1:d}"
    query = f"""
        SELECT scheduled_at, id, (SELECT view FROM instances WHERE id = top.id) FROM (
            SELECT found.* FROM unnest(%s::text[]) s, unnest(%s::text[]) k, LATERAL (
                SELECT scheduled_at, id FROM instances
                WHERE state = s AND kind = k AND {where} {first}
            ) found {first}
        ) top {first}
    """
    wanted = [list(set(states or get_args(State))), list(set(kinds or get_args(Kind)))]
    rows = connection.execute(query, [*wanted, *where.values]).fetchall()
    return _NEWEST_FIRST.page(rows, paging.limit)


def counts_by_state(connection: Connection, run: str) -> dict[State, int]:
    query = "SELECT state, count(*) FROM instances WHERE run = %s GROUP BY state"
    return {row["state"]: row["count"] for row in connection.execute(query, [run])}

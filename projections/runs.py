from collections.abc import Sequence
from datetime import datetime
from typing import Any, get_args

from domain.instances.events import Kind
from domain.instances.instance import State
from domain.runs.run import Backfill, Run, RunState
from projections.instances import counts_by_state
from projections.merging import merged_page
from projections.paging import Page, Paging, Where
from projections.tables import ID, Connection, Row
from projections.views import Listing, View


class RunView(View):
    id: str
    kind: Kind
    workflow: str | None
    state: RunState
    scheduled_at: datetime | None
    params: dict[str, str]
    backfill: Backfill | None
    unmade: int
    """Instances that a backfill has yet to make."""
    cancelled: bool
    created_by: str
    created_at: datetime
    ended_at: datetime | None


class RunProgress(RunView):
    counts: dict[State, int]


RUNS = Listing(
    "runs",
    Run,
    RunView,
    {"workflow_id": ID, "kind": ID, "state": ID},
    lambda run: {"workflow_id": run.workflow_id, "kind": run.kind, "state": run.state},
    indexes=[f"({scope}, state, kind, id)" for scope in ("project", "workflow_id")],
)


def runs(
    connection: Connection,
    scope: Where,
    states: Sequence[RunState],
    kinds: Sequence[Kind],
    paging: Paging,
) -> Page[Any]:
    """The newest first, of a project or of a workflow."""
    among = {"state": set(states or get_args(RunState)), "kind": set(kinds or get_args(Kind))}
    return merged_page(connection, RUNS, among, scope, "id DESC", paging)


def progress(connection: Connection, view: Row) -> Row:
    counts = counts_by_state(connection, view["id"])
    if view["unmade"] and not view["cancelled"]:
        counts["waiting"] = counts.get("waiting", 0) + view["unmade"]
    return {**view, "counts": counts}

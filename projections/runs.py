from datetime import datetime

from domain.instances.events import Kind
from domain.instances.instance import State
from domain.runs.run import Backfill, Run, RunState
from projections.instances import counts_by_state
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
    {"workflow_id": ID, "kind": "text", "state": "text"},
    lambda run: {"workflow_id": run.workflow_id, "kind": run.kind, "state": run.state},
    indexes=["(project, id)", "(workflow_id, id)", "(project, state, id)"],
)


def progress(connection: Connection, view: Row) -> Row:
    counts = counts_by_state(connection, view["id"])
    if view["unmade"] and not view["cancelled"]:
        counts["waiting"] = counts.get("waiting", 0) + view["unmade"]
    return {**view, "counts": counts}

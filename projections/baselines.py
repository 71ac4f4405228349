"""Baselines, the tasks that they promise, and the past durations that predictions rest on."""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta

from domain.baselines.baseline import Baseline, BaselineDeleted, BaselineSet, BaselineState
from domain.kernel.aggregates import Change
from domain.kernel.durations import Duration
from projections.alerts import WatchView
from projections.tables import ID, Connection, Gone, Projection, Row
from projections.views import Listing

RUNS_REMEMBERED = 10


class BaselineView(WatchView):
    margin: Duration
    state: BaselineState | None
    deadline: datetime | None
    """The one that `state` is about. Both are absent for the moment before the first prediction."""


BASELINES = Listing(
    "baselines", Baseline, BaselineView, {"state": "text"}, lambda each: {"state": each.state}
)
BASELINE_TASKS = Projection(
    "baseline_tasks",
    {"baseline": ID, "project": ID, "name": ID, "task_id": ID},
    key=["baseline", "task_id"],
    indexes=["(project, name)", "(task_id)"],
)


@BASELINE_TASKS.follows(BaselineSet, BaselineDeleted)
def promised_tasks(change: Change[Baseline]) -> Iterator[Row | Gone]:
    baseline = change.after
    row = {"baseline": baseline.id, "project": baseline.project, "name": baseline.name}
    for id in change.before.tasks if change.before else ():
        yield Gone(row | {"task_id": id})
    for id in () if baseline.deleted else baseline.tasks:
        yield row | {"task_id": id}


def usual_durations(connection: Connection, task_ids: Collection[str]) -> dict[str, timedelta]:
    """The median of each task's last successes. One that was marked by hand has no duration."""
    query = """
        SELECT t AS task_id, percentile_cont(0.5) WITHIN GROUP (ORDER BY took) AS usual
        FROM unnest(%(ids)s::text[]) t, LATERAL (
            SELECT (view ->> 'ended_at')::timestamptz - (view ->> 'started_at')::timestamptz AS took
            FROM unnest(ARRAY['scheduled', 'backfill', 'manual']) k, LATERAL (
                SELECT id, view FROM instances
                WHERE task_id = t AND state = 'succeeded' AND kind = k
                ORDER BY scheduled_at DESC LIMIT %(runs)s
            ) recent
            WHERE 'running' = (
                SELECT before ->> 'state' FROM operations
                WHERE subject = recent.id ORDER BY position DESC LIMIT 1
            )
            ORDER BY (view ->> 'ended_at')::timestamptz DESC LIMIT %(runs)s
        ) runs GROUP BY t
    """
    rows = connection.execute(query, {"ids": list(task_ids), "runs": RUNS_REMEMBERED})
    return {row["task_id"]: row["usual"] for row in rows}

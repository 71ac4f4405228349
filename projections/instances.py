"""The current state of instances: one row each, for lists and for scheduling's indexes alike."""

from datetime import datetime
from typing import get_args

from domain.instances.events import Kind
from domain.instances.instance import Instance, State
from domain.instances.waits import Hold
from projections.index_entries import ENTRY_COLUMNS, ENTRY_INDEXES, OF_INSTANCES, entry_columns
from projections.tables import ID, Connection
from projections.views import Listing, View, at


class InstanceView(View):
    id: str
    task: str
    task_id: str
    run: str
    parent: str | None
    """The instance that it is a subtask or a key of."""
    key: str | None
    children: int | None = at("children", "total", default=None)
    """How many its latest attempt has, if it is a parent."""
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
    {"task_id": ID, "run": ID, "state": ID, "kind": ID, "scheduled_at": "timestamptz"}
    | {"attempts": "integer", "worker": "text", **ENTRY_COLUMNS},
    lambda instance: {
        # A child stands under its parent as others do under their task, so one index serves both.
        "task_id": instance.parent or instance.task_id,
        "run": instance.run,
        "state": instance.state,
        "kind": instance.kind,
        "scheduled_at": instance.scheduled_at,
        "attempts": instance.attempts,
        "worker": instance.worker if instance.state == "running" else None,
        **entry_columns(instance),
    },
    indexes=[
        "(project, state, kind, scheduled_at, id) INCLUDE (task_id)",  # for `instance_bounds`
        "(task_id, state, kind, scheduled_at, id)",
        "(run, state, kind, scheduled_at, id)",
        *ENTRY_INDEXES,
    ],
)
INSTANCES.version += f" {[index.version for index in OF_INSTANCES]}"


def counts_by_state(connection: Connection, run: str) -> dict[State, int]:
    query = "SELECT state, count(*) FROM instances WHERE run = %s GROUP BY state"
    return {row["state"]: row["count"] for row in connection.execute(query, [run])}


def scheduled_between(
    connection: Connection, task_id: str, start: datetime, end: datetime
) -> list[str]:
    """The ids of a task's own instances. Naming each state and kind lets the index seek."""
    query = """
        SELECT id FROM instances WHERE task_id = %s AND state = ANY(%s) AND kind = ANY(%s)
        AND scheduled_at >= %s AND scheduled_at < %s
    """
    every = [list(get_args(State)), list(get_args(Kind))]
    return [row["id"] for row in connection.execute(query, [task_id, *every, start, end])]

"""An instance's timeline: each thing that happened to it, and each attempt from start to end."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import orjson

from domain.instances.events import AttemptEnded, InstanceStarted
from domain.instances.instance import Instance, State
from domain.kernel.aggregates import Change
from domain.kernel.model import Model
from projections.events import envelope_at
from projections.operations import OPERATIONS
from projections.paging import Page, Paging, Where, select_page
from projections.tables import ID, Connection, Projection, Row


class AttemptView(Model):
    attempt: int
    version: str
    code_hash: str
    params: dict[str, str]
    upstream: dict[str, int]
    upstream_digest: str | None
    worker: str
    started_at: datetime
    ended_at: datetime | None
    outcome: str | None
    exit_code: int | None
    outputs: dict[str, str] | None
    message: str | None
    log_hash: str | None
    log_size: int | None


class Step(Model):
    position: int
    time: datetime
    type: str
    actor: str
    reason: str | None
    state: State | None
    """The state that it entered, if it changed."""
    data: dict[str, Any]


class Timeline(Page[Step]):
    attempts: list[AttemptView]


ATTEMPTS = Projection(
    "attempts",
    {
        "instance": ID,
        "attempt": "integer",
        "version": "text",
        "code_hash": "text",
        "params": "json",
        "upstream": "json",
        "upstream_digest": "text",
        "worker": "text",
        "started_at": "timestamptz",
        "ended_at": "timestamptz",
        "outcome": "text",
        "exit_code": "integer",
        "outputs": "json",
        "message": "text",
        "log_hash": "text",
        "log_size": "bigint",
    },
    key=["instance", "attempt"],
    rows="merge",
)


@ATTEMPTS.follows(Instance)
def attempt(change: Change[Instance]) -> Iterator[Row]:
    fact, event = change.fact, change.fact.event
    if isinstance(event, InstanceStarted):
        added: Row = {"started_at": fact.time}
    elif isinstance(event, AttemptEnded) and event.attempt:
        added = {"ended_at": fact.time, "outcome": vars(event).get("failure", change.after.state)}
    else:
        return
    told = {name: value for name, value in vars(event).items() if name in ATTEMPTS.columns}
    yield {"instance": fact.subject, **told, **added}


def attempts(connection: Connection, instance: str) -> list[Row]:
    columns = ", ".join(AttemptView.model_fields)
    query = f"SELECT {columns} FROM attempts WHERE instance = %s ORDER BY attempt"
    return connection.execute(query, [instance]).fetchall()


def timeline(connection: Connection, instance: str, paging: Paging) -> Row:
    data = envelope_at("position")
    columns = f"time, type, actor, reason, after ->> 'state' AS state, {data} AS data"
    page = select_page(connection, OPERATIONS, columns, Where(subject=instance), "position", paging)
    for step in page.items:
        step["data"] = orjson.loads(step["data"])["data"]
    return {"items": page.items, "next": page.next, "attempts": attempts(connection, instance)}

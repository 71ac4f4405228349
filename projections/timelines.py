"""An instance's timeline: each thing that happened to it, and each attempt from start to end."""

from datetime import datetime
from typing import Any

import orjson

from domain.instances.events import (
    InstanceFailed,
    InstanceKilled,
    InstanceNotSelected,
    InstanceStarted,
    InstanceSucceeded,
)
from domain.instances.instance import State
from domain.kernel.events import EVENT_TYPES, Event
from domain.kernel.model import Model
from domain.kernel.stored import load
from projections.events import envelope_at, last_envelope_of, newest_envelopes
from projections.operations import OPERATIONS
from projections.paging import Page, Paging, Where, select_page
from projections.tables import Connection, Row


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


_OUTCOMES: dict[type[Event], State] = {
    InstanceSucceeded: "succeeded",
    InstanceFailed: "failed",
    InstanceKilled: "killed",
    InstanceNotSelected: "not_selected",
}
_STARTS_AND_ENDS = [InstanceStarted.event_type, *(each.event_type for each in _OUTCOMES)]
_ALL = 2**62  # more events than any stream has


def attempts(connection: Connection, instance: str) -> list[Row]:
    """Each is put together from the events that began and ended it, and is stored nowhere."""
    found: dict[int, Row] = {}
    newest = newest_envelopes(connection, instance, _STARTS_AND_ENDS, _ALL, limit=_ALL)
    for envelope in reversed(newest):
        stored = orjson.loads(envelope)
        event, time = load(EVENT_TYPES[stored["type"]], stored["data"]), stored["time"]
        told = dict(vars(event))
        if not told["attempt"]:  # it was marked or killed while none was running
            continue
        if isinstance(event, InstanceStarted):
            told["started_at"] = datetime.fromisoformat(time)
        else:
            told["ended_at"] = datetime.fromisoformat(time)
            told["outcome"] = told.get("failure", _OUTCOMES[type(event)])
        attempt = found.setdefault(told["attempt"], dict.fromkeys(AttemptView.model_fields))
        attempt.update((name, told[name]) for name in attempt if told.get(name) is not None)
    return list(found.values())


def running_attempt(instance: str) -> str:
    """SQL for its number, or NULL. It reads no projection, so no rebuild stops it."""
    last = f"convert_from({last_envelope_of(instance, _STARTS_AND_ENDS)}, 'UTF8')::json"
    return f"""(SELECT (event #>> '{{data,attempt}}')::integer
                FROM (SELECT {last} OFFSET 0) last(event)
                WHERE event ->> 'type' = '{InstanceStarted.event_type}')"""


def ended_before(time: str) -> str:
    """A subquery for the `data` of the end of `instance`'s `attempt`, if that preceded a time."""
    types = ", ".join(f"'{each.event_type}'" for each in _OUTCOMES)
    return f"""
        SELECT data FROM (
            SELECT convert_from({envelope_at("position")}, 'UTF8')::json -> 'data' AS data
            FROM operations WHERE subject = instance
            AND (type IN ({types}) AND time < {time}) IS TRUE OFFSET 0
        ) ends WHERE (data ->> 'attempt')::integer = attempt
    """  # IS TRUE and OFFSET keep the planner to the subject's rows, and from reading other events


def timeline(connection: Connection, instance: str, paging: Paging) -> Row:
    data = envelope_at("position")
    columns = f"time, type, actor, reason, after ->> 'state' AS state, {data} AS data"
    page = select_page(connection, OPERATIONS, columns, Where(subject=instance), "position", paging)
    for step in page.items:
        step["data"] = orjson.loads(step["data"])["data"]
    return {"items": page.items, "next": page.next, "attempts": attempts(connection, instance)}

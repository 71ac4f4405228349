"""Alerts and their settings, what is still to be sent, and what may yet need an alert."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator

from domain.alerts.alert import (
    Alert,
    AlertKind,
    AlertRaised,
    AlertRepeated,
    AlertState,
    Delivery,
    blocking_cause,
)
from domain.alerts.channels import Channel, Contact, Medium
from domain.alerts.rules import Condition, Rule
from domain.instances.events import Kind
from domain.instances.instance import DONE, Instance, State
from domain.kernel.aggregates import Change
from domain.kernel.durations import Duration
from projections.instances import scheduled_within, views_of
from projections.tables import ID, Connection, Gone, Projection, Row
from projections.views import Listing, Replaceable, View

Names = Annotated[list[str], BeforeValidator(lambda by_id: list(by_id.values()))]

VIEWS_A_READ = 1000


class AlertView(View):
    id: str
    kind: AlertKind
    title: str
    text: str
    raised_at: datetime
    count: int
    task: str | None
    instance: str | None
    run: str | None
    rules: tuple[str, ...]
    users: tuple[str, ...]
    deliveries: tuple[Delivery, ...]
    state: AlertState
    acknowledged_by: str | None
    acknowledged_at: datetime | None
    escalates_at: datetime | None
    escalated_at: datetime | None
    resolved_at: datetime | None
    resolution: str | None


class WatchView(Replaceable):
    name: str
    tasks: Names
    by: str | None
    timezone: str
    users: tuple[str, ...]
    channels: tuple[str, ...]
    escalate_to: tuple[str, ...]
    escalate_after: Duration | None


class RuleView(WatchView):
    when: Condition
    workflows: Names
    kinds: tuple[Kind, ...]
    lag: Duration | None
    factor: float | None
    at_least: Duration | None


class UsableChannelView(View):
    """What the members of a project may know of a channel that serves it."""

    name: str
    service: str
    personal: Medium | None
    only_when_named: bool
    log_lines: int


class ChannelView(UsableChannelView):
    projects: tuple[str, ...]
    escalate_to: tuple[str, ...]
    escalate_after: Duration | None


class ContactView(View):
    user: str
    has: tuple[Medium, ...]


ALERTS = Listing(
    "alerts",
    Alert,
    AlertView,
    {"kind": ID, "state": ID, "task_id": ID, "run": ID, "position": "bigint"},
    lambda alert: alert.model_dump(include={"kind", "state", "task_id", "run", "position"}),
    indexes=[f"({key}, position)" for key in ("project", "project, kind", "task_id", "run")],
)
ALERT_RULES = Listing("alert_rules", Rule, RuleView, {"when_": "text"}, lambda r: {"when_": r.when})
ALERT_CHANNELS = Listing("alert_channels", Channel, ChannelView, indexes=[])
CONTACTS = Listing("contacts", Contact, ContactView, indexes=[])

OUTBOX = Projection(
    "alert_outbox",
    {"channel": ID, "recipient": ID, "position": "bigint", "alert": ID}
    | {"failing": "boolean", "repeat_at": "timestamptz"},
    key=["channel", "recipient", "position"],
)
STUCK = Projection("stuck_instances", {"id": ID, "position": "bigint"}, indexes=["(position)"])


@OUTBOX.follows(Alert)
def deliveries_to_make(change: Change[Alert]) -> Iterator[Row | Gone]:
    alert, before = change.after, change.before
    for channel, user in {(each.channel, each.user) for each in alert.deliveries}:
        row = {"channel": channel, "recipient": user or "", "position": alert.position}
        if (due := alert.pending(channel, user)) == (before and before.pending(channel, user)):
            continue
        if due:
            yield row | {"alert": alert.id, "failing": bool(due.note), "repeat_at": due.repeat_at}
        else:
            yield Gone(row)


@STUCK.follows(Instance)
def stuck_instance(change: Change[Instance]) -> Iterator[Row | Gone]:
    cause = blocking_cause(change.after)
    if cause != (change.before and blocking_cause(change.before)):
        row = {"id": change.after.id, "position": change.fact.position}
        yield row if cause else Gone(row)


@STUCK.follows(AlertRaised, AlertRepeated)
def reported_instance(change: Change[Alert]) -> Iterator[Gone]:
    event: Any = change.fact.event
    if change.after.kind == "blocked":
        yield Gone({"id": event.instance})


def stuck_since(connection: Connection, position: int, limit: int) -> list[Row]:
    """The `id` and `position` of blocked instances that no alert has reported yet."""
    query = "SELECT * FROM stuck_instances WHERE position > %s ORDER BY position LIMIT %s"
    return connection.execute(query, [position, limit]).fetchall()


def newest_alert(connection: Connection, kind: AlertKind, task_id: str) -> str:
    query = "SELECT id FROM alerts WHERE kind = %s AND task_id = %s ORDER BY position DESC LIMIT 1"
    [row] = connection.execute(query, [kind, task_id])
    return str(row["id"])


def projects_alerting_on_success(connection: Connection) -> list[str]:
    query = "SELECT DISTINCT project FROM alert_rules WHERE when_ = 'succeeded' AND NOT deleted"
    return [row["project"] for row in connection.execute(query)]


def late_instances(
    connection: Connection, project: str, start: datetime, deadline: datetime
) -> list[str]:
    states = [state for state in get_args(State) if state != "skipped"]
    ids = scheduled_within(
        connection, ("project", project), states, ["scheduled"], (start, deadline)
    )
    return [
        view["id"]
        for first in range(0, len(ids), VIEWS_A_READ)
        for view in views_of(connection, ids[first : first + VIEWS_A_READ])
        if view["state"] not in DONE or datetime.fromisoformat(view["ended_at"]) > deadline
    ]


def backlogs(connection: Connection) -> list[Row]:
    """Each `channel` and `recipient` with alerts to send, their `count`, and the `oldest`.

    If all of them wait to be repeated, `held_until` is the first one's time.
    """
    query = """SELECT channel, nullif(recipient, '') AS recipient, count(*),
                      min(position) AS oldest,
                      CASE WHEN count(repeat_at) = count(*) THEN min(repeat_at) END AS held_until
               FROM alert_outbox GROUP BY 1, 2 ORDER BY oldest"""
    return connection.execute(query).fetchall()


def unsent(
    connection: Connection, channel: str, user: str | None, now: datetime, limit: int
) -> list[str]:
    query = """SELECT alert FROM alert_outbox
               WHERE channel = %s AND recipient = %s AND (repeat_at IS NULL OR repeat_at <= %s)
               ORDER BY position LIMIT %s"""
    return [row["alert"] for row in connection.execute(query, [channel, user or "", now, limit])]


def has_failing_delivery(connection: Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM alert_outbox WHERE failing LIMIT 1").fetchone())

"""Triggers, their occurrences, and the Kafka messages that were set aside."""

from typing import Any

from api.http.calls import Query
from api.http.finding import current, instant, project_zone
from api.http.inputs import Reason
from api.http.preconditions import named
from api.http.routing import PROJECT, Routes
from commands.triggers import defining, sending
from commands.work import Work
from domain.instances.events import InstanceQueued
from domain.kernel.model import Model
from domain.kernel.names import Name
from domain.triggers.messages import Sending
from domain.triggers.trigger import (
    Trigger,
    TriggerDefinition,
    TriggerSet,
)
from infra.ledger.reading import snapshot
from projections.paging import Page, Paging, Where
from projections.triggers import (
    SET_ASIDE,
    TRIGGERS,
    OccurrenceView,
    SetAsideView,
    TriggerView,
    occurrences,
)

routes = Routes("Triggers")

TRIGGER = f"{PROJECT}/triggers/{{name}}"


class TriggerBody(TriggerDefinition, Reason):
    pass


class SendBody(Sending, Reason):
    pass


class Released(Model):
    id: str
    task: str
    run: str


class SentView(OccurrenceView):
    released: list[Released]
    """The instances that waited for nothing else."""


@routes.command("PUT", TRIGGER, TriggerView, exists=named(Trigger))
def set_trigger(work: Work, project: str, name: Name, body: TriggerBody) -> Trigger:
    return defining.define(work, project, TriggerSet(trigger=name, **vars(body)))


@routes.query(f"{PROJECT}/triggers", Page[TriggerView])
def list_triggers(query: Query, paging: Paging) -> Page[Any]:
    return TRIGGERS.page(query.connection, Where(project=query.project), paging)


@routes.query(TRIGGER, TriggerView)
def get_trigger(query: Query, name: str) -> Any:
    return current(query, TRIGGERS, name)


@routes.command("DELETE", TRIGGER, TriggerView)
def delete_trigger(work: Work, project: str, name: str, body: Reason = Reason()) -> Trigger:
    return defining.delete(work, project, name)


@routes.command("POST", f"{TRIGGER}/send", None, answer=SentView, brief=True)
def send_trigger(work: Work, project: str, name: str, body: SendBody) -> dict[str, Any]:
    """It answers with the runs that it started, and the instances that it released."""
    occurrence = sending.send(work, project, name, body)
    work.settle()
    released = [
        {"id": change.after.id, "task": change.after.task, "run": change.after.run}
        for change in work.recorded
        if isinstance(change.fact.event, InstanceQueued)
    ]
    return OccurrenceView.of(occurrence).model_dump(mode="json") | {"released": released}


@routes.query(f"{TRIGGER}/occurrences", Page[OccurrenceView])
def list_occurrences(
    query: Query, name: str, paging: Paging, period: str | None = None
) -> Page[Any]:
    """Newest first. `period` is a date or a time that it holds."""
    trigger = Trigger(project=query.project, **current(query, TRIGGERS, name, or_deleted=True))
    if period is not None:
        period = trigger.period_at(instant(query, period, "period"), project_zone(query))
    with snapshot(query.connection):
        return occurrences(query.connection, trigger, period, paging)


@routes.query(f"{PROJECT}/set-aside", Page[SetAsideView])
@routes.query("/set-aside", Page[SetAsideView])
def list_set_aside(query: Query, paging: Paging) -> Page[Any]:
    """Newest first. Those that belong to no project are for installation roles alone."""
    where = Where(project=query.project or None)
    where.given("project = ANY(%s)", query.viewer.readable_projects)
    return SET_ASIDE.page(query.connection, where, paging, "id DESC")

"""Alerts, and the rules that raise more of them."""

from typing import Any

from api.http.calls import Query
from api.http.finding import current
from api.http.inputs import Reason
from api.http.preconditions import named
from api.http.routing import PROJECT, Routes
from commands.alerts import following, watches
from commands.work import Work
from domain.alerts.alert import Alert, AlertKind, AlertState
from domain.alerts.rules import Rule, RuleDefinition
from domain.kernel.names import Name
from projections.alerts import ALERT_RULES, ALERTS, AlertView, RuleView
from projections.paging import Page, Paging, Where
from projections.tasks import TASKS

routes = Routes("Alerts", PROJECT)


class RuleRequest(RuleDefinition, Reason):
    pass


@routes.query("/alerts", Page[AlertView])
def list_alerts(
    query: Query,
    paging: Paging,
    kind: AlertKind | None = None,
    state: AlertState | None = None,
    task: str | None = None,
    run: str | None = None,
) -> Page[Any]:
    """The newest first, each with where it went."""
    task_id = current(query, TASKS, task, or_deleted=True)["id"] if task else None
    where = Where(project=query.project, kind=kind, state=state, task_id=task_id, run=run)
    return ALERTS.page(query.connection, where, paging, "position DESC")


@routes.query("/alerts/{id}", AlertView)
def get_alert(query: Query, id: str) -> Any:
    return current(query, ALERTS, id)


@routes.command("POST", "/alerts/{id}/acknowledge", AlertView)
def acknowledge_alert(work: Work, project: str, id: str, body: Reason = Reason()) -> Alert:
    """Say that someone is on it, so that it does not escalate."""
    return following.acknowledge_alert(work, project, id)


@routes.command("PUT", "/alert-rules/{name}", RuleView, exists=named(Rule))
def set_alert_rule(work: Work, project: str, name: Name, body: RuleRequest) -> Rule:
    return watches.set_rule(work, project, name, body)


@routes.query("/alert-rules", Page[RuleView])
def list_alert_rules(query: Query, paging: Paging) -> Page[Any]:
    return ALERT_RULES.page(query.connection, Where(project=query.project), paging)


@routes.query("/alert-rules/{name}", RuleView)
def get_alert_rule(query: Query, name: str) -> Any:
    return current(query, ALERT_RULES, name)


@routes.command("DELETE", "/alert-rules/{name}", RuleView)
def delete_alert_rule(work: Work, project: str, name: str, body: Reason = Reason()) -> Rule:
    return watches.delete_rule(work, project, name)

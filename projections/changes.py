"""The change report: each change to production, and the approval that it came with."""

from collections.abc import Iterator
from typing import Any

import orjson

from domain.audit.production import differing, in_production, live_version
from domain.kernel.aggregates import Aggregate, Change
from domain.projects.calendars import NamedCalendar
from domain.projects.credentials import Secret, Source
from domain.projects.project import ProjectConfigured
from domain.releases.release import Release, ReleaseApproved
from domain.tasks.events import TaskOwnerChanged, TaskReleased, TaskTakenOffline
from domain.triggers.trigger import Trigger
from domain.workflows.workflow import WorkflowDeleted, WorkflowOwnersChanged, WorkflowReleased
from projections.events import lines_at
from projections.operations import workflow_id_of
from projections.paging import Keyset, Page, Paging, Where
from projections.tables import ID, Connection, Projection, Row

CHANGES = Projection(
    "changes",
    {
        "project": ID,
        "position": "bigint",
        "time": "timestamptz",
        "type": "text",
        "kind": "text",
        "subject": ID,
        "workflow_id": ID,
        "name": "text",
        "version": ID,
        "previous_version": "text",
        "actor": "text",
        "authors": "json",
        "reason": "text",
        "batch": ID,
        "before": "json",
        "after": "json",
    },
    key=["position"],
    indexes=["(project, position)", "(subject, position)", "(workflow_id, position)"],
    rows="append",
    version=2,
)
APPROVALS = Projection(
    "approvals",
    {
        "batch": ID,
        "release": "text",
        "approver": "text",
        "token_from_author": "boolean",
        "release_authors": "json",
        "release_description": "text",
    },
    key=["batch"],
)

FLAGGED = "approver IS NULL OR token_from_author"


@CHANGES.follows(TaskReleased, TaskTakenOffline, TaskOwnerChanged, ProjectConfigured)
@CHANGES.follows(WorkflowReleased, WorkflowOwnersChanged, WorkflowDeleted)
@CHANGES.follows(NamedCalendar, Source, Secret, Trigger)
def production_change(change: Change[Aggregate]) -> Iterator[Row]:
    fact, event, state = change.fact, change.fact.event, change.after
    before, after = differing(in_production(change.before), in_production(state))
    changed = {*before, *after}
    if isinstance(event, WorkflowReleased):
        # Its tasks come and go by changes of their own, which also show what they first inherit.
        changed = changed - {"tasks"} if live_version(change.before) else set()
    if changed - {"description"} or isinstance(event, TaskReleased):
        yield {
            "project": fact.project,
            "position": fact.position,
            "time": fact.time,
            "type": event.event_type,
            "kind": state.stream_kind,
            "subject": fact.subject,
            "workflow_id": workflow_id_of(state),
            "name": state.label,
            "version": live_version(state),
            "previous_version": live_version(change.before),
            "actor": fact.actor,
            "authors": getattr(event, "authors", None),
            "reason": fact.reason,
            "batch": fact.correlation_id,
            "before": before,
            "after": after,
        }


@APPROVALS.follows(ReleaseApproved)
def approval(change: Change[Release]) -> Iterator[Row]:
    yield {
        "batch": change.fact.correlation_id,
        "release": change.after.id,
        "approver": change.fact.actor,
        "token_from_author": change.after.token_from_author,
        "release_authors": change.after.authors,
        "release_description": change.after.description,
    }


def changes(connection: Connection, where: Where, order: str, paging: Paging) -> Page[Any]:
    """`submit` is what the event that made the version said of it, which cannot be edited."""
    keyset = Keyset(CHANGES, order)
    query = f"""
        SELECT *, (
            SELECT v.position FROM versions v
            WHERE v.subject = c.subject AND v.version = c.version AND c.type LIKE '%%.released'
        ) AS submit
        FROM changes c LEFT JOIN approvals USING (batch) WHERE {keyset.resume(where, paging.cursor)}
        ORDER BY {keyset.order_by} LIMIT {paging.limit + 1:d}
    """
    page = keyset.fetch(connection, query, where.values, paging.limit, ("before", "after"))
    said, origins = {}, {}
    for position, envelope in lines_at(connection, filter(None, (r["submit"] for r in page.items))):
        data = orjson.loads(envelope)["data"]
        said[position] = data.get("description") or data.get("reason")
        origins[position] = data.get("origin")
    for row in page.items:
        row["origin"] = origins.get(row["submit"])
        row["submit"] = said.get(row["submit"])
    return page

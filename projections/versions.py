"""Version histories of tasks, workflows, scripts and resources."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any, Literal

from domain.kernel.aggregates import Aggregate, Change
from domain.kernel.model import Model
from domain.kernel.versions import DescribesVersion, MakesVersion, Origin
from domain.resources.resource import Resource, Script
from domain.tasks.events import TaskReleased, TaskRolledBack, TaskSubmitted
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow, WorkflowReleased, WorkflowSubmitted
from projections.paging import Page, Paging, Where, select_page
from projections.tables import ID, Connection, Projection, Row

Kind = Literal["save", "submit"]


class VersionView(Model):
    version: str
    kind: Kind
    actor: str
    time: datetime
    position: int
    description: str | None
    change: Literal["created", "edited", "rolled_back"]
    status: Literal["current", "superseded", "live", "waiting", "retired"]
    """A save is current or superseded. A submit is waiting for release, live, retired from
    production, or superseded before it got there."""
    based_on: str | None
    """The save that was submitted, or the version that was rolled back to."""
    origin: Origin | None


VERSIONS = Projection(
    "versions",
    {
        "subject": ID,
        "version": ID,
        "kind": "text",
        "actor": "text",
        "time": "timestamptz",
        "position": "bigint",
        "description": "text",
        "change": "text",
        "based_on": "text",
        "was_live": "boolean",
        "origin": "json",
    },
    key=["subject", "version"],
    indexes=["(subject, position)"],
    rows="merge",
)


@VERSIONS.follows(Task, Workflow, Resource, Script)
def version(change: Change[Aggregate]) -> Iterator[Row]:
    fact, event = change.fact, change.fact.event
    if isinstance(event, MakesVersion):
        yield {
            "subject": fact.subject,
            "version": event.version,
            "kind": "submit" if isinstance(event, TaskSubmitted | WorkflowSubmitted) else "save",
            "actor": fact.actor,
            "time": fact.time,
            "position": fact.position,
            "description": event.description or fact.reason,
            "change": _change(event),
            "based_on": vars(event).get("saved_as") or vars(event).get("to"),
            "origin": event.origin and event.origin.model_dump(),
        }
    elif isinstance(event, DescribesVersion):
        yield {"subject": fact.subject, "version": event.version, "description": event.description}
    elif isinstance(event, TaskReleased | WorkflowReleased):
        yield {"subject": fact.subject, "version": event.version, "was_live": True}


def _change(event: MakesVersion) -> str:
    if isinstance(event, TaskRolledBack):
        return "rolled_back"
    return "created" if event.version[1:] == "1" else "edited"


def versions(
    connection: Connection, view: Row, kind: Kind | None, order: str, paging: Paging
) -> Page[Any]:
    """`view` is the present view of what they are versions of."""
    columns = "version, kind, actor, time, description, change, based_on, origin, was_live"
    where = Where(subject=view["id"], kind=kind)
    page = select_page(connection, VERSIONS, columns, where, order, paging)
    for item in page.items:
        item["status"] = _status(view, item["version"], item["kind"], item.pop("was_live"))
    return page


def _status(view: Row, version: str, kind: Kind, was_live: bool | None) -> str:
    if kind == "save":
        return "current" if version == view["version"] else "superseded"
    if was_live:
        return "live" if version == view["production_version"] else "retired"
    return "waiting" if version == view["submitted_version"] else "superseded"

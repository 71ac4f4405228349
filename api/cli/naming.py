"""What a name on the command line stands for."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated

from api.cli.connection import Document
from api.cli.failures import Failure, Refused
from api.cli.session import Session

Scheduled = Annotated[str | None, "With a task: a date or time in its schedule's zone."]


def is_id(text: str, kind: str) -> bool:
    return re.fullmatch(kind + "_[0-9a-f]{20}", text) is not None


def workflow_or_task(name: str, act: Callable[[str], Document]) -> Document:
    """`act` is given "workflows" or "tasks". A bare name is a workflow's, if there is one."""
    if "." in name or is_id(name, "task"):
        return act("tasks")
    try:
        return act("workflows")
    except Refused as as_workflow:
        if as_workflow.status != 404:
            raise
        try:
            return act("tasks")
        except Refused as as_task:
            raise (as_workflow if as_task.status == 404 else as_task) from None


def instances_of(cli: Session, task: str, at: str | None) -> list[Document]:
    """The latest of them, and at least one."""
    first, end = _span(cli, task, at) if at else (None, None)
    if found := cli.get("instances", task=task, from_=first, to=end)["items"]:
        return list(found)
    raise Failure(f"{task} has no instance{f' at {at}' if at else ''}.")


def _span(cli: Session, task: str, at: str) -> tuple[str, str]:
    """In the zone of the task's schedule. With none there, the server reads it in the project's."""
    from zoneinfo import ZoneInfo

    schedule = (cli.get("tasks", task)["inherited"] or {}).get("schedule") or {}
    try:
        first = datetime.fromisoformat(at)
        if schedule.get("timezone") and not first.tzinfo:
            first = first.replace(tzinfo=ZoneInfo(schedule["timezone"]))
        length = timedelta(seconds=1) if len(at) > len("2027-01-31") else timedelta(days=1)
        return first.isoformat(), (first + length).isoformat()
    except (ValueError, OverflowError):
        raise Failure(f"Write --at like 2027-01-31 or 2027-01-31T02:00, not {at!r}.") from None

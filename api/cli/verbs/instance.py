from typing import Annotated, Any, Literal

import click

from api.cli import layouts
from api.cli.connection import Document
from api.cli.declaring import Subject
from api.cli.options import AsOf, Since
from api.cli.session import Session
from api.cli.tables import table
from api.cli.verbs.explain import explain
from api.cli.verbs.logs import logs

instance = Subject("instance", "Inspect and operate instances: a task at one scheduled time.")
instance.add_command(explain)
instance.add_command(logs)


@instance.listing
def list_(
    cli: Session,
    *,
    task: Annotated[str | None, "Only this task's."] = None,
    run: Annotated[str | None, "Only this run's."] = None,
    state: Annotated[list[str] | None, "Such as failed or waiting. Repeat for more."] = None,
    kind: Annotated[list[str] | None, "Such as scheduled or backfill. Repeat for more."] = None,
    from_: Since = None,
    to: Annotated[str | None, "Before this date or time."] = None,
) -> None:
    """List instances, the latest scheduled first."""
    page = cli.page("instances", task=task, run=run, state=state, kind=kind, from_=from_, to=to)
    cli.table(page, *layouts.INSTANCES[:2], "kind", *layouts.INSTANCES[2:])


@instance.query
def show(cli: Session, id: str, *, as_of: AsOf = None) -> None:
    """Show an instance."""
    cli.show(cli.get("instances", id, as_of=as_of))


@instance.listing
def timeline(cli: Session, id: str) -> None:
    """Show all that happened to it, and each attempt."""
    page = cli.page("instances", id, "timeline")
    cli.table(page, "time", ("event", layouts.event_name), "state", "actor", "reason")
    if page["attempts"] and not cli.json:
        cli.show(page, _attempts)


@instance.command
def rerun(
    cli: Session,
    ids: list[str],
    *,
    version: Annotated[
        Literal["original", "latest"] | None, "Needed when production has a newer one."
    ] = None,
    downstream: Annotated[bool, "Also all that depends on them."] = False,
    wait: Annotated[bool, "Stay until their runs end, and fail if one does."] = False,
) -> None:
    """Run instances again. Earlier attempts stay."""
    from api.cli.following import follow

    answer = _operate(cli, "rerun", ids, version=version, downstream=downstream)
    if wait and not cli.dry_run:
        for run in dict.fromkeys(each["run"] for each in answer.get("items", [answer])):
            follow(cli, run)
    else:
        _report(cli, answer)


@instance.command
def kill(cli: Session, ids: list[str]) -> None:
    """End instances, with all their processes."""
    _report(cli, _operate(cli, "kill", ids))


@instance.command
def succeed(cli: Session, ids: list[str]) -> None:
    """Mark instances as succeeded. It needs --reason."""
    if not cli.reason:
        raise click.UsageError("Say why with --reason.")
    _report(cli, _operate(cli, "succeed", ids))


@instance.command
def freeze(cli: Session, ids: list[str]) -> None:
    """Keep instances from running."""
    _report(cli, _operate(cli, "freeze", ids))


@instance.command
def unfreeze(cli: Session, ids: list[str]) -> None:
    """Let instances run, even if their task is frozen."""
    _report(cli, _operate(cli, "unfreeze", ids))


def _operate(cli: Session, operation: str, ids: list[str], **options: Any) -> Document:
    if len(ids) == 1:
        return cli.post("instances", ids[0], operation, **options)
    return cli.post("instances", operation, instances=ids, **options)


def _report(cli: Session, answer: Document) -> None:
    cli.done(answer, lambda answer: table(answer.get("items", [answer]), *layouts.INSTANCES))


def _attempts(timeline: Document) -> str:
    columns = ("attempt", "version", "worker", "outcome", "exit_code", ("took", layouts.took))
    return "\n" + table(timeline["attempts"], *columns, "outputs", "message")

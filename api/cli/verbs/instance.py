from typing import Annotated, Any, Literal

import click

from api.cli import layouts
from api.cli.declaring import Subject
from api.cli.following import follow
from api.cli.naming import Scheduled, Target, asking_instance, latest_instance, only_instance
from api.cli.options import AsOf, OfRun, OfTask, OfWorkflow, Partial, Since, Sort
from api.cli.session import Session
from api.cli.tables import table
from api.cli.verbs.explain import explain
from api.cli.verbs.logs import logs
from flowledger.values import Document

instance = Subject(
    "instance",
    "Inspect and operate instances: a task at one scheduled time.",
    search="A search line, such as: failed owner:ana tag:gold.",
    targets="Instances' ids, or tasks with --at.",
)
instance.add_command(explain)
instance.add_command(logs)


@instance.listing
def list_(
    cli: Session,
    search: list[str] | None = None,
    *,
    workflow: OfWorkflow = None,
    task: OfTask = None,
    run: OfRun = None,
    parent: Annotated[str | None, "Only this instance's subtasks or keys."] = None,
    state: Annotated[list[str] | None, "Such as failed or waiting. Repeat for more."] = None,
    kind: Annotated[list[str] | None, "Such as scheduled or backfill. Repeat for more."] = None,
    from_: Since = None,
    to: Annotated[str | None, "Before this date or time."] = None,
    sort: Sort = None,
) -> None:
    """List instances, the latest scheduled first."""
    filters = {"workflow": workflow, "task": task, "run": run, "state": state, "kind": kind}
    cli.search("instances", search, from_=from_, to=to, sort=sort, parent=parent, **filters)


@instance.query
def show(cli: Session, target: Target, *, at: Scheduled = None, as_of: AsOf = None) -> None:
    """Show an instance."""
    cli.show(cli.get("instances", latest_instance(cli, target, at), as_of=as_of))


@instance.listing
def timeline(cli: Session, target: Target, *, at: Scheduled = None) -> None:
    """Show all that happened to it, and each attempt."""
    page = cli.page("instances", latest_instance(cli, target, at), "timeline")
    cli.table(page, "time", ("event", layouts.event_name), "state", "actor", "reason")
    if page["attempts"] and not cli.json:
        cli.show(page, _attempts)


@instance.command
def rerun(
    cli: Session,
    targets: list[str],
    *,
    at: Scheduled = None,
    version: Annotated[
        Literal["original", "latest"] | None, "Needed when production has a newer one."
    ] = None,
    downstream: Annotated[bool, "Also all that depends on them."] = False,
    partial: Partial = False,
    wait: Annotated[bool, "Stay until their runs end, and fail if one does."] = False,
) -> None:
    """Run instances again. Earlier attempts stay."""
    answer = _operate(cli, "rerun", targets, at, partial, version=version, downstream=downstream)
    if wait and not cli.dry_run:
        cli.notes(answer)
        for run in dict.fromkeys(each["run"] for each in answer.get("items", [answer])):
            follow(cli, run)
    else:
        _report(cli, answer)


@instance.command
def kill(
    cli: Session, targets: list[str], *, at: Scheduled = None, partial: Partial = False
) -> None:
    """End instances, with all their processes."""
    _report(cli, _operate(cli, "kill", targets, at, partial))


@instance.command
def succeed(
    cli: Session, targets: list[str], *, at: Scheduled = None, partial: Partial = False
) -> None:
    """Mark instances as succeeded. It needs --reason."""
    _require_a_reason(cli)
    _report(cli, _operate(cli, "succeed", targets, at, partial))


@instance.command
def approve(cli: Session, target: Target, *, at: Scheduled = None) -> None:
    """Give the approval that an instance waits for. It needs --reason."""
    _require_a_reason(cli)
    _report(cli, _operate(cli, "approve", [asking_instance(cli, target, at)], at, partial=False))


@instance.command
def reject(cli: Session, target: Target, *, at: Scheduled = None) -> None:
    """Refuse an approval, which then fails with no retry. It needs --reason."""
    _require_a_reason(cli)
    _report(cli, _operate(cli, "reject", [asking_instance(cli, target, at)], at, partial=False))


@instance.command
def freeze(
    cli: Session, targets: list[str], *, at: Scheduled = None, partial: Partial = False
) -> None:
    """Keep instances from running."""
    _report(cli, _operate(cli, "freeze", targets, at, partial))


@instance.command
def unfreeze(
    cli: Session, targets: list[str], *, at: Scheduled = None, partial: Partial = False
) -> None:
    """Let instances run, even if their task is frozen."""
    _report(cli, _operate(cli, "unfreeze", targets, at, partial))


def _require_a_reason(cli: Session) -> None:
    if not cli.reason:
        raise click.UsageError("Say why with --reason.")


def _operate(
    cli: Session, operation: str, targets: list[str], at: str | None, partial: bool, **options: Any
) -> Document:
    ids = [only_instance(cli, target, at) for target in targets]
    if len(ids) == 1 and not partial:
        return cli.post("instances", ids[0], operation, **options)
    return cli.post("instances", operation, instances=ids, partial=partial, **options)


def _report(cli: Session, answer: Document) -> None:
    cli.done(answer, lambda answer: table(answer.get("items", [answer]), *layouts.INSTANCES))


def _attempts(timeline: Document) -> str:
    columns = ("attempt", "version", "worker", "outcome", "exit_code", ("took", layouts.took))
    return "\n" + table(timeline["attempts"], *columns, "outputs", "message")

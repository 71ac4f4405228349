from pathlib import Path
from typing import Annotated, Literal

from api.cli import layouts, terminal
from api.cli.declaring import Subject
from api.cli.files.text import read_text
from api.cli.following import follow, started
from api.cli.options import (
    AsOf,
    At,
    Description,
    Folder,
    OfWorkflow,
    Order,
    Params,
    Regenerate,
    Sort,
    View,
    Wait,
)
from api.cli.session import Session
from api.cli.shared_verbs import Base, Overwrite, add_life_cycle, saved
from api.cli.tables import table

task = Subject(
    "task",
    "Develop and operate tasks.",
    name="`workflow.task`, a bare name if the task stands alone, or an id.",
    search="A search line, such as: type:shell tag:gold cycle:day expired.",
    file="YAML or JSON, as for one task in a workflow file; - is stdin.",
    version="A save such as s3, or a submit such as v2.",
    description="The new text.",
    user="The new owner.",
    to="The new `workflow.task`, or a bare name to stand alone.",
)

TakeOver = Annotated[bool, "Though someone else holds the lock."]


@task.listing
def list_(
    cli: Session,
    search: list[str] | None = None,
    *,
    workflow: OfWorkflow = None,
    name: Annotated[str | None, "With this in their name."] = None,
    owner: Annotated[str | None, "Only this user's."] = None,
    type: Annotated[str | None, "Such as shell or python."] = None,
    status: Annotated[str | None, "Such as draft, submitted or modified."] = None,
    frozen: Annotated[bool | None, "Only those that are, or are not."] = None,
    orphaned: Annotated[bool | None, "Only those that lost an upstream, or did not."] = None,
    sort: Sort = None,
) -> None:
    """List tasks."""
    filters = {"workflow": workflow, "name": name, "owner": owner, "type": type, "status": status}
    cli.search("tasks", search, frozen=frozen, orphaned=orphaned, sort=sort, **filters)


@task.query
def show(
    cli: Session,
    name: str,
    *,
    view: View = None,
    as_of: AsOf = None,
    version: Annotated[str | None, "The definition in this version, such as s3 or v2."] = None,
) -> None:
    """Show a task and its definition."""
    if version:
        cli.show(cli.get("tasks", name, "versions", version))
    else:
        cli.show(cli.get("tasks", name, view=view, as_of=as_of))


@task.command
def save(
    cli: Session, name: str, file: Path, *, base: Base = None, overwrite: Overwrite = False
) -> None:
    """Create or save a task, from a file that holds its keys."""
    from api.cli.files.definitions import definition_in

    with definition_in(file) as body:
        answer = saved(cli, "tasks", name, body=body, base=base, overwrite=overwrite)
    cli.done(answer, "Saved {address} as {saved_version}.")


@task.command
def submit(
    cli: Session, name: str, *, description: Description = None, regenerate: Regenerate = False
) -> None:
    """Check its draft, and send it toward production."""
    answer = cli.post("tasks", name, "submit", description=description, regenerate=regenerate)
    cli.done(answer, "Submitted {address} as {submitted_version}.")


@task.command
def lock(cli: Session, name: str, *, take_over: TakeOver = False) -> None:
    """Keep others from editing or submitting it."""
    cli.done(cli.post("tasks", name, "lock", take_over=take_over), "Locked {address}.")


@task.command
def unlock(cli: Session, name: str, *, take_over: TakeOver = False) -> None:
    """Release its lock."""
    cli.done(cli.post("tasks", name, "unlock", take_over=take_over), "Unlocked {address}.")


@task.command
def rollback(cli: Session, name: str, version: str) -> None:
    """Bring back a version's code and settings, as a new draft."""
    answer = cli.post("tasks", name, "rollback", version=version)
    cli.done(answer, "Rolled {address} back, as {saved_version}. A submit takes it to production.")


@task.command
def owner(cli: Session, name: str, user: str) -> None:
    """Give it another owner."""
    cli.done(cli.post("tasks", name, "owner", owner=user), "{owner} now owns {address}.")


@task.command
def move(cli: Session, name: str, to: str | None = None, *, folder: Folder = None) -> None:
    """Rename it, or move it to another workflow or folder."""
    cli.done(cli.post("tasks", name, "move", to=to, folder=folder), "Moved {address}.")


@task.command
def copy(
    cli: Session,
    name: str,
    *,
    suffix: Annotated[str, "Added to each name."] = "_copy",
    params: Params = None,
) -> None:
    """Copy it, with everything downstream of it."""
    answer = cli.post("tasks", name, "copy", suffix=suffix, params=params)
    cli.done(answer, lambda answer: table(answer["items"], ("copy", lambda task: task["address"])))


@task.command
def debug(
    cli: Session,
    name: str,
    *,
    code: Annotated[Path | None, "Run this file in place of its code; - is stdin."] = None,
    at: At = None,
    params: Params = None,
    wait: Wait = False,
) -> None:
    """Run its draft, with development secrets only."""
    selection = read_text(code) if code else None
    started(cli, cli.post("tasks", name, "debug", at=at, params=params, code=selection), wait)


@task.command
def resync(cli: Session, name: str) -> None:
    """Have a mirror copy its source afresh."""
    cli.done(cli.post("tasks", name, "resync"), "{task} starts again with a fresh copy.")


@task.command
def compare(cli: Session, name: str) -> None:
    """Check a mirror's target against its source, and fail if they differ."""
    run = cli.post("tasks", name, "compare")
    if cli.dry_run:
        cli.done(run, "Started {id}.")
        return
    [instance] = cli.get("instances", run=run["id"])["items"]
    report = cli.stream("instances", instance["id"], "log", follow=True)
    if not cli.json:
        terminal.pour(report)
    follow(cli, run["id"])


@task.listing
def versions(
    cli: Session,
    name: str,
    *,
    kind: Annotated[Literal["save", "submit"] | None, "Only these."] = None,
    order: Order = "newest",
) -> None:
    """List its saves and submits."""
    cli.table(cli.page("tasks", name, "versions", kind=kind, order=order), *layouts.VERSIONS)


@task.listing
def upstream(
    cli: Session,
    name: str,
    *,
    at: Annotated[str | None, "The tick. Default: the next."] = None,
    view: View = None,
) -> None:
    """List the instances that it would wait for at a tick."""
    cli.table(cli.page("tasks", name, "upstream", at=at, view=view), "task", "scheduled_at")


@task.listing
def variables(cli: Session, name: str, *, view: View = None) -> None:
    """List the ${…} variables in its code, and where each gets its value."""
    cli.table(cli.page("tasks", name, "variables", view=view), "name", "source", "value")


add_life_cycle(task, "tasks", "{address}")

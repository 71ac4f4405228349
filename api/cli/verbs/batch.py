from typing import Annotated, Any

from api.cli.declaring import Subject
from api.cli.failures import Failure
from api.cli.options import Description, Force, Overdue, Params, Partial
from api.cli.session import Session, given
from api.cli.tables import table
from flowledger.values import Document

batch = Subject(
    "batch",
    """Do one thing to many tasks, all or nothing.

    A change of settings is saved as a draft, and `batch submit` takes it to production.
    """,
    tasks="Each is `workflow.task`, a bare name or an id.",
    user="The new owner.",
    source="The one to use.",
    schedule="A cron expression, a map as in a file, or `inherit` for the workflow's.",
    priority="Higher starts first. Put -- before a negative one.",
    group="Its name, or '' for none.",
    id="From `batch list`.",
)

Add = Annotated[list[str] | None, "One to add. Repeat for more."]
Remove = Annotated[list[str] | None, "One to remove. Repeat for more."]


@batch.command
def submit(
    cli: Session, tasks: list[str], *, description: Description = None, partial: Partial = False
) -> None:
    """Submit tasks."""
    _run(cli, "submit", tasks, partial, **given(description=description))


@batch.command
def freeze(cli: Session, tasks: list[str], *, partial: Partial = False) -> None:
    """Freeze tasks."""
    _run(cli, "freeze", tasks, partial)


@batch.command
def unfreeze(
    cli: Session, tasks: list[str], *, overdue: Overdue = False, partial: Partial = False
) -> None:
    """Unfreeze tasks."""
    _run(cli, "unfreeze", tasks, partial, overdue=overdue)


@batch.command
def offline(
    cli: Session, tasks: list[str], *, force: Force = False, partial: Partial = False
) -> None:
    """Take tasks out of production."""
    _run(cli, "offline", tasks, partial, force=force)


@batch.command
def delete(
    cli: Session, tasks: list[str], *, force: Force = False, partial: Partial = False
) -> None:
    """Delete tasks."""
    _run(cli, "delete", tasks, partial, force=force)


@batch.command
def owner(cli: Session, user: str, tasks: list[str], *, partial: Partial = False) -> None:
    """Give tasks another owner."""
    _run(cli, "owner", tasks, partial, owner=user)


@batch.command
def source(
    cli: Session,
    source: str,
    tasks: list[str],
    *,
    replaces: Annotated[str | None, "The source to swap. Default: all that they have."] = None,
    partial: Partial = False,
) -> None:
    """Point tasks at another data source."""
    _run(cli, "source", tasks, partial, source=source, replaces=replaces)


@batch.command
def dependencies(
    cli: Session,
    tasks: list[str],
    *,
    add: Add = None,
    remove: Remove = None,
    partial: Partial = False,
) -> None:
    """Add or remove upstreams.

    Each is a task, or an edge as in a file: '{task: clicks.hourly, window: latest}'.
    """
    from api.cli.files.definitions import written

    added = [written(edge, "--add") for edge in add or ()]
    removed = [written(edge, "--remove") for edge in remove or ()]
    _run(cli, "dependencies", tasks, partial, add=added, remove=removed)


@batch.command
def schedule(cli: Session, schedule: str, tasks: list[str], *, partial: Partial = False) -> None:
    """Set tasks' schedule."""
    from api.cli.files.definitions import schedule_from

    own = None if schedule == "inherit" else schedule_from(schedule)
    _run(cli, "schedule", tasks, partial, schedule=own)


@batch.command
def priority(cli: Session, priority: int, tasks: list[str], *, partial: Partial = False) -> None:
    """Set tasks' priority."""
    _run(cli, "priority", tasks, partial, priority=priority)


@batch.command
def params(
    cli: Session,
    tasks: list[str],
    *,
    params: Params = None,
    remove: Remove = None,
    partial: Partial = False,
) -> None:
    """Set or remove tasks' parameters."""
    _run(cli, "params", tasks, partial, **given(params=params, remove=remove))


@batch.command
def tags(
    cli: Session,
    tasks: list[str],
    *,
    add: Add = None,
    remove: Remove = None,
    partial: Partial = False,
) -> None:
    """Add or remove tasks' tags."""
    _run(cli, "tags", tasks, partial, **given(add=add, remove=remove))


@batch.command
def resource_group(cli: Session, group: str, tasks: list[str], *, partial: Partial = False) -> None:
    """Put tasks in a resource group."""
    _run(cli, "resource_group", tasks, partial, resource_group=group or None)


@batch.listing
def list_(cli: Session) -> None:
    """List past batches, the newest first."""
    cli.table(cli.page("batches"), "id", "operation", "actor", "time", "counts", "batch")


@batch.query
def show(cli: Session, id: str) -> None:
    """Show what a batch did to each task."""
    cli.show(cli.get("batches", id), _outcomes)


def _run(cli: Session, operation: str, tasks: list[str], partial: bool, **changes: Any) -> None:
    body = {"operation": operation, "tasks": tasks, "atomic": not partial, **changes}
    answer = cli.send("POST", "batches", body=body)
    cli.show(answer, _outcomes)
    cli.notes(answer)
    if refused := sum(item["outcome"] == "refused" for item in answer["items"]):
        raise Failure(f"{refused} of {len(answer['items'])} were refused.")


def _outcomes(batch: Document) -> str:
    return table(batch["items"], "task", "outcome", "error")

from typing import Annotated

from api.cli.declaring import Subject
from api.cli.following import follow, show_run
from api.cli.options import OfWorkflow
from api.cli.session import Session

runs = Subject("runs", "Follow and cancel runs, backfills among them.", id="From `runs list`.")


@runs.listing
def list_(
    cli: Session,
    *,
    workflow: OfWorkflow = None,
    kind: Annotated[list[str] | None, "Such as scheduled, manual or backfill."] = None,
    state: Annotated[list[str] | None, "running, succeeded, failed or killed."] = None,
) -> None:
    """List runs, the newest first."""
    page = cli.page("runs", workflow=workflow, kind=kind, state=state)
    cli.table(page, "id", "workflow", "kind", "state", "scheduled_at", "created_by", "created_at")


@runs.query
def show(cli: Session, id: str) -> None:
    """Show a run and its instances."""
    show_run(cli, cli.get("runs", id))


@runs.query
def wait(cli: Session, id: str) -> None:
    """Show progress until a run ends, and fail if it does."""
    follow(cli, id)


@runs.command
def cancel(cli: Session, id: str) -> None:
    """Kill its running and unstarted instances, and make no more."""
    cli.done(cli.post("runs", id, "cancel"), "Cancelled {id}.")

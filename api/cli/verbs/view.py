from typing import Annotated, Literal

from api.cli import terminal
from api.cli.declaring import Subject
from api.cli.session import Session

view = Subject("view", "Keep searches of tasks and instances under a name.")

_COLUMNS = {
    "tasks": ("address", "owner", "status", "production_version", "frozen", "orphaned"),
    "instances": ("id", "task", "kind", "state", "waiting_for", "scheduled_at", "message"),
}


@view.command
def save(
    cli: Session,
    name: str,
    search: str,
    *,
    of: Annotated[Literal["tasks", "instances"], "The list that it searches."] = "tasks",
) -> None:
    """Save a search line, such as 'owner:ana frozen', for the whole project."""
    cli.done(cli.put("views", name, list=of, q=search), "Saved the view {name}.")


@view.listing
def list_(cli: Session) -> None:
    """List the saved views."""
    cli.table(cli.page("views"), "name", "list", "q", "owner")


@view.listing
def show(cli: Session, name: str, search: str | None = None) -> None:
    """Show what a view finds now, narrowed by a search line if one is given."""
    subject = cli.get("views", name)["list"]
    page = cli.page(subject, view=name, q=search)
    if not cli.json:
        terminal.tell(f"Read as: {page['read_as']['text']}.")
    cli.table(page, *_COLUMNS[subject])


@view.command
def delete(cli: Session, name: str) -> None:
    """Delete a view."""
    cli.done(cli.delete("views", name), "Deleted the view {name}.")

from typing import Annotated, Literal

from api.cli.declaring import Subject
from api.cli.session import Session

view = Subject(
    "view",
    "Keep searches of tasks and instances under a name.",
    name="The view's name.",
    search="A search line, such as 'owner:ana frozen'.",
)

Of = Annotated[Literal["tasks", "instances"], "The list that it searches."]


@view.command
def set_(cli: Session, name: str, search: str, *, of: Of = "tasks") -> None:
    """Keep a search line for the whole project."""
    cli.done(cli.put("views", name, list=of, q=search), "Set the view {name}.")


@view.listing
def list_(cli: Session) -> None:
    """List the saved views."""
    cli.table(cli.page("views"), "name", "list", "q", "owner")


@view.listing
def show(cli: Session, name: str, search: list[str] | None = None) -> None:
    """Show what a view finds now, narrowed by a search line if one is given."""
    cli.search(cli.get("views", name)["list"], search, view=name)


@view.command
def delete(cli: Session, name: str) -> None:
    """Delete a view."""
    cli.done(cli.delete("views", name), "Deleted the view {name}.")

from typing import Annotated, Literal

from api.cli import terminal
from api.cli.declaring import listing
from api.cli.session import Session

Of = Annotated[Literal["tasks", "instances"], "The list to search."]

_COLUMNS = {
    "tasks": ("address", "owner", "status", "production_version", "frozen", "orphaned"),
    "instances": ("id", "task", "kind", "state", "waiting_for", "scheduled_at", "message"),
}


@listing
def search(cli: Session, line: str, *, of: Of = "tasks") -> None:
    """Find tasks or instances by a line such as 'type:shell owner:ana frozen sort by priority'."""
    show_found(cli, of, q=line)


def show_found(cli: Session, of: str, **query: str | None) -> None:
    page = cli.page(of, **query)
    if not cli.json:
        terminal.tell(f"Read as: {page['read_as']['text']}.")
    cli.table(page, *_COLUMNS[of])

from typing import Annotated

from api.cli.declaring import listing
from api.cli.session import Session


@listing
def tree(
    cli: Session,
    folder: Annotated[str | None, "Only what is in or below this one."] = None,
    *,
    search: Annotated[str | None, "-q", "With this in their path."] = None,
) -> None:
    """List a project's folders and all that is in them."""
    page = cli.page("tree", folder=folder, q=search)
    cli.table(page, ("folder", lambda item: f"/{item['folder']}"), "kind", "name")

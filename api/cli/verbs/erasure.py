from api.cli import layouts
from api.cli.declaring import Subject
from api.cli.session import Session

erasure = Subject("erasure", "See what was erased, by whom and why.", id="From `erasure list`.")


@erasure.listing
def list_(cli: Session) -> None:
    """List erasures, the newest first."""
    columns = ("id", "state", "requested_at", "by", "approved_by", "reason")
    cli.table(cli.page("erasures"), *columns)


@erasure.query
def show(cli: Session, id: str) -> None:
    """Show what it erased or would erase, and what it could not."""
    cli.show(cli.get("erasures", id), layouts.erasure)

from typing import Annotated

from api.cli import terminal
from api.cli.declaring import query
from api.cli.failures import Failure
from api.cli.session import Session
from flowledger.values import Document


@query
def archive(
    cli: Session,
    *,
    older_than: Annotated[
        str | None, "A duration, such as 30d or 0s. Default: the server's setting."
    ] = None,
) -> None:
    """Pack old history now, as the server does in the background.

    Nothing is lost, and all reads as before. If it is interrupted, what was done stays done.
    """
    last: Document = {}
    with terminal.progress("Archiving") as advance:
        for last in cli.reports("/ledger/archive", {"older_than": older_than}):
            if last.get("total"):
                advance(last["done"], last["total"])
    if not last.get("finished"):
        raise Failure(last.get("problem", "The server stopped before the end. Run it again."))
    cli.show({"events": last["done"]}, "Archived {events:,} events.".format_map)

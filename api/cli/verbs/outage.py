from typing import Annotated

from api.cli.declaring import Subject
from api.cli.session import Session
from api.cli.tables import table
from flowledger.values import Document

outage = Subject("outage", "See why a server takes no commands, and go on.")


@outage.query
def status(cli: Session) -> None:
    """Say whether the database has lost events, or its clock has leapt."""
    cli.show(cli.get("/outage"), _described)


@outage.command
def confirm_clock(
    cli: Session, time: Annotated[str, "The right time, such as 2027-01-04T09:30Z."]
) -> None:
    """Believe the database's clock, even if that sets the ledger's time back."""
    answer = cli.post("/outage/confirm-clock", time=time)
    cli.done(answer, "Confirmed the database's clock.", idle="The clock is not in doubt.")


@outage.command
def accept_loss(
    cli: Session, reached: Annotated[int, "The position that `outage status` names."]
) -> None:
    """Go on without the events that the database lost. It pauses scheduling."""
    answer = cli.post("/outage/accept-loss", reached=reached)
    cli.done(answer, "Recorded the loss.", idle="This server knows of no loss.")


def _described(found: Document) -> str:
    message: str = found["message"] or "This server finds nothing wrong with the database."
    if not (events := found["loss"] and found["loss"]["events"]):
        return message
    lost = table(events, "position", "time", "actor", "type", "project", "name")
    return f"{message}\n\nOf the lost events, this server remembers:\n{lost}"

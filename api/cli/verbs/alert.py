from collections import Counter
from typing import Annotated

from api.cli.alerts.channels import channel
from api.cli.alerts.contacts import contact
from api.cli.alerts.rules import rule
from api.cli.declaring import Subject
from api.cli.options import OfRun, OfTask
from api.cli.session import Session
from api.cli.tables import Row

alert = Subject(
    "alert", "See alerts, and say what raises them and where they go.", id="From `alert list`."
)
for subject in (rule, channel, contact):
    alert.add_command(subject)


@alert.listing
def list_(
    cli: Session,
    *,
    kind: Annotated[str | None, "Such as failed, blocked or baseline_at_risk."] = None,
    state: Annotated[str | None, "One of open, acknowledged, resolved and noted."] = None,
    task: OfTask = None,
    run: OfRun = None,
) -> None:
    """List alerts, the newest first."""
    page = cli.page("alerts", kind=kind, state=state, task=task, run=run)
    columns = ("id", "raised_at", "state", "title", "count", "users")
    cli.table(page, *columns, ("deliveries", _deliveries))


@alert.query
def show(cli: Session, id: str) -> None:
    """Show an alert, and where it went."""
    cli.show(cli.get("alerts", id))


@alert.command
def acknowledge(cli: Session, id: str) -> None:
    """Say that you are on it, so that it does not escalate."""
    cli.done(cli.post("alerts", id, "acknowledge"), "{title}: {state}.")


def _deliveries(row: Row) -> Counter[str]:
    return Counter(
        "failing" if each["state"] == "pending" and each.get("note") else each["state"]
        for each in row["deliveries"]
    )

from typing import Annotated, Any

from api.cli.alerts.rules import EscalateAfter, EscalateTo
from api.cli.declaring import Subject
from api.cli.failures import Failure
from api.cli.options import Everywhere
from api.cli.session import Session
from api.cli.terminal import hidden_value

channel = Subject(
    "channel",
    "Set up e-mail, SMS, chat and webhooks.",
    name="The name by which workflows, rules and baselines choose it.",
)


@channel.command
def set_(
    cli: Session,
    name: str,
    *,
    projects: Annotated[list[str] | None, "--for", "A project to serve, or '*' for all."] = None,
    only_when_named: Annotated[bool, "Only where a workflow, rule or baseline names it."] = False,
    log_lines: Annotated[int | None, "Add this many last lines of the masked log."] = None,
    escalate_to: EscalateTo = None,
    escalate_after: EscalateAfter = None,
) -> None:
    """Set a channel's apprise URL, from standard input or a prompt. For installation admins.

    With {email} or {phone} in the URL, it reaches each alerted user. Any other is shared, and
    needs --for.
    """
    body: dict[str, Any] = {"url": hidden_value("URL"), "projects": projects}
    body |= {"only_when_named": only_when_named}
    body |= {"log_lines": log_lines, "escalate_to": escalate_to, "escalate_after": escalate_after}
    cli.done(cli.put("/alert-channels", name, **body), "Set the channel {name} ({service}).")


@channel.listing
def list_(cli: Session, *, everywhere: Everywhere = False) -> None:
    """List the channels that serve this project."""
    page = cli.page("/alert-channels" if everywhere else "alert-channels")
    cli.table(page, "name", "service", "personal", "projects", "only_when_named", "log_lines")


@channel.query
def test(cli: Session, name: str) -> None:
    """Send a message now. On a personal channel it goes to you."""
    trial = cli.ask("/alert-channels", name, "test")
    if not trial["delivered"]:
        raise Failure(trial["problem"])
    cli.show(trial, lambda _: "It was delivered.")


@channel.command
def delete(cli: Session, name: str) -> None:
    """Delete a channel, and drop what it had yet to send."""
    cli.done(cli.delete("/alert-channels", name), "Deleted the channel {name}.")

from typing import Annotated

from api.cli.declaring import Subject
from api.cli.options import EventType, Everywhere
from api.cli.session import Session
from api.cli.terminal import hidden_value

webhook = Subject(
    "webhook",
    "Have events posted to a URL, signed. For installation admins.",
    name="The webhook's name.",
)


@webhook.command
def create(
    cli: Session,
    name: str,
    *,
    type: EventType = None,
    after: Annotated[int | None, "Start after this position. Default: from now on."] = None,
    everywhere: Everywhere = False,
) -> None:
    """Create a webhook. Its URL comes from standard input or a prompt, since many hold a key."""
    chosen = {"project": None if everywhere else cli.project, "type": type, "after": after}
    answer = cli.post("/webhooks", name=name, url=hidden_value("URL"), **chosen)
    cli.done(answer, "Created the webhook {name}. Its signing secret is shown only now:\n{secret}")


@webhook.listing
def list_(cli: Session) -> None:
    """List the webhooks, and how far each has got."""
    columns = ("name", "origin", "project", "type", "delivered", "lag", "trouble")
    cli.table(cli.page("/webhooks"), *columns)


@webhook.command
def delete(cli: Session, name: str) -> None:
    """Delete a webhook."""
    cli.done(cli.delete("/webhooks", name), "Deleted the webhook {name}.")

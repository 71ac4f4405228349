from typing import Annotated

from api.cli import layouts, terminal
from api.cli.declaring import listing
from api.cli.options import Actor, EventType, Everywhere
from api.cli.session import Session
from api.cli.tables import Row, cell
from flowledger.values import Document

NAMING_FIELDS = ("task", "workflow", "name", "trigger", "webhook", "user", "project")


@listing
def events(
    cli: Session,
    *,
    follow: Annotated[bool, "-f", "Keep printing, across restarts of the server."] = False,
    after: Annotated[int | None, "Start after this position. Default: the latest events."] = None,
    type: EventType = None,
    actor: Actor = None,
    everywhere: Everywhere = False,
) -> None:
    """Print the ledger's events, oldest first.

    With --follow and --json, each line is one CloudEvents envelope.
    """
    filters = {"type": type, "actor": actor}
    if after is None:
        latest = (
            [] if cli.all else cli.page("/history" if everywhere else "history", **filters)["items"]
        )
        after = latest[-1]["position"] - 1 if latest else 0
    if follow:
        for event in cli.events(
            after=after,
            type=type,
            actor=actor,
            everywhere=everywhere,
            follow=True,
            on_outage=lambda error: terminal.tell(f"{error} Trying again."),
        ):
            _print(cli, dict(event))
    filters["project"] = None if everywhere else cli.project
    columns = (("event", layouts.event_name), ("about", _about))
    cli.table(cli.page("/events", after=after, **filters), "position", "time", "actor", *columns)


def _print(cli: Session, event: Document) -> None:
    if cli.json:
        terminal.say_json(event, indent=None)
    else:
        parts = (event["position"], event["time"], event["actor"], layouts.event_name(event))
        terminal.say("  ".join(map(cell, (*parts, _about(event)))))


def _about(event: Row) -> str:
    data = event["data"]
    name = next(filter(None, map(data.get, NAMING_FIELDS)), event["subject"])
    return f"{name}: {data['reason']}" if data.get("reason") else str(name)

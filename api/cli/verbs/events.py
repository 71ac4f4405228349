import time
from typing import Annotated, Any, NoReturn

from api.cli import layouts, terminal
from api.cli.connection import Document
from api.cli.declaring import listing
from api.cli.failures import Unreachable
from api.cli.options import Actor, EventType, Everywhere
from api.cli.session import PAGE_SIZE, Session
from api.cli.tables import Row, cell

NAMING_FIELDS = ("task", "workflow", "name", "trigger", "webhook", "user", "project")
POLL_SECONDS = 10
RECONNECT_SECONDS = 1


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
    filters["project"] = None if everywhere else cli.project
    if follow:
        _follow(cli, after, filters)
    columns = (("event", layouts.event_name), ("about", _about))
    cli.table(cli.page("/events", after=after, **filters), "position", "time", "actor", *columns)


def _follow(cli: Session, after: int, filters: dict[str, Any]) -> NoReturn:
    wait, is_away = 0, False
    while True:
        try:
            page = cli.get("/events", after=after, wait=wait, limit=PAGE_SIZE, **filters)
        except Unreachable as error:
            if not wait:  # it never answered
                raise
            if not is_away:
                terminal.tell(f"{error} Trying again.")
            is_away = True
            cli.close()
            time.sleep(RECONNECT_SECONDS)
            continue
        wait, is_away = POLL_SECONDS, False
        for event in page["items"]:
            _print(cli, event)
            after = int(event["position"])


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

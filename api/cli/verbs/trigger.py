import os
from typing import Annotated, Any, Literal, NoReturn

from api.cli.declaring import Subject
from api.cli.failures import Failure
from api.cli.files.text import STANDARD_INPUT, parse_json, read_bytes
from api.cli.options import Description, Everywhere
from api.cli.session import Session
from flowledger.values import Document

trigger = Subject(
    "trigger",
    "Define and send the events that tasks wait for or start on.",
    name="What tasks and workflows list in `listens` or `emits`.",
)

Period = Annotated[str | None, "Only for this date or time, in the project's zone."]


@trigger.command
def set_(
    cli: Session,
    name: str,
    *,
    cycle: Annotated[Literal["minute", "hour", "day"], "The length of its periods."],
    ttl: Annotated[str | None, "How long an occurrence stands, such as 12h."] = None,
    consumption: Annotated[
        Literal["broadcast", "single"], "With single, an occurrence serves one task or workflow."
    ] = "broadcast",
    description: Description = None,
    watch: Annotated[str | None, "Send it for each new file at this path or pattern."] = None,
    source: Annotated[str | None, "The object store that holds the watched path."] = None,
    every: Annotated[str | None, "The pause between two looks. Default: 1m."] = None,
    resource_group: Annotated[str | None, "That of the workers which may look."] = None,
) -> None:
    """Create a trigger, or replace its definition."""
    keys = {"path": watch, "source": source, "every": every, "resource_group": resource_group}
    watching = {key: value for key, value in keys.items() if value is not None} or None
    settings = {"cycle": cycle, "ttl": ttl, "consumption": consumption, "description": description}
    cli.done(cli.put("triggers", name, **settings, watch=watching), "Set the trigger {name}.")


@trigger.command
def send(
    cli: Session,
    name: str,
    *,
    id: Annotated[
        str | None, "The same id again has no further effect. Default: a new one."
    ] = None,
    period: Annotated[str | None, "A date or time in the project's zone. Default: now."] = None,
    payload: Annotated[str | None, "A JSON object, or - to read one from standard input."] = None,
    fields: Annotated[dict[str, str] | None, "--param", "-p", "A field of the payload."] = None,
) -> None:
    """Send a trigger, and say what it released or started."""
    body = {"id": os.urandom(12).hex() if id is None else id, "period": period}
    answer = cli.post("triggers", name, "send", **body, payload=_parsed(payload) | (fields or {}))
    if answer["changed"] and not cli.dry_run:
        cli.show(answer, _effects)
    else:
        cli.done(answer, "")


@trigger.listing
def list_(cli: Session) -> None:
    """List the triggers."""
    cli.table(cli.page("triggers"), "name", "cycle", "ttl", "consumption", "description")


@trigger.query
def show(cli: Session, name: str) -> None:
    """Show a trigger's definition."""
    cli.show(cli.get("triggers", name))


@trigger.listing
def occurrences(cli: Session, name: str, *, period: Period = None) -> None:
    """List what was sent, the newest first."""
    page = cli.page("triggers", name, "occurrences", period=period)
    cli.table(page, "id", "period", "sent_at", "sent_by", "expires_at", "consumer", "payload")


@trigger.listing
def set_aside(cli: Session, *, everywhere: Everywhere = False) -> None:
    """List the Kafka messages that could not be used, and why."""
    page = cli.page("/set-aside" if everywhere else "set-aside")
    cli.table(page, "time", "topic", "partition", "offset", "fault", "reason")


@trigger.command
def delete(cli: Session, name: str) -> None:
    """Delete a trigger that production does not use. Its occurrences stay."""
    cli.done(cli.delete("triggers", name), "Deleted the trigger {name}.")


def _parsed(payload: str | None) -> dict[str, Any]:
    from domain.kernel.errors import Invalid
    from domain.kernel.numbers import exact_float

    text = read_bytes(STANDARD_INPUT) if payload == "-" else payload or "{}"
    try:
        parsed = parse_json(text, "--payload", parse_constant=_refuse, parse_float=exact_float)
    except Invalid as refusal:
        raise Failure(str(refusal)) from None
    except (ValueError, RecursionError) as error:
        raise Failure(f"The payload is not valid JSON: {error}.") from None
    if not isinstance(parsed, dict):
        raise Failure('The payload is a JSON object, such as {"rows": 42}.')
    return parsed


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no number there. Write null, or quote it")


def _effects(answer: Document) -> str:
    effects = [
        *(f"Started {run['workflow']}: {run['id']}" for run in answer["runs"]),
        *(f"Released {each['task']}: {each['id']}" for each in answer["released"]),
    ]
    sent = f"Sent {answer['trigger']} for {answer['period']}."
    return "\n".join([sent, *effects]) if effects else f"{sent} It set nothing going yet."

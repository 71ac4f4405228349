from typing import Annotated

from api.cli.declaring import Subject
from api.cli.session import Session

kafka = Subject("kafka", "See how Kafka is doing, and give projects topics of their own.")
topics = Subject("topics", "Choose which topics a project uses.")
kafka.add_command(topics)


@kafka.query
def status(cli: Session) -> None:
    """Show the lag of the relay and of the consumer, and what holds them up."""
    cli.show(cli.get("/kafka"))


@topics.query
def show(cli: Session) -> None:
    """Show the project's topics."""
    cli.show(cli.get("topics"))


@topics.command
def set_(
    cli: Session,
    *,
    triggers: Annotated[str, "The only topic that speaks for the project."],
    events: Annotated[str, "The only topic that carries its events."],
) -> None:
    """Give the project topics of its own."""
    answer = cli.put("topics", triggers=triggers, events=events)
    cli.done(answer, "{project} reads {triggers}, and publishes to {events}.")


@topics.command
def reset(cli: Session) -> None:
    """Put the project back on the shared topics."""
    cli.done(cli.delete("topics"), "{project} is on the shared topics.")

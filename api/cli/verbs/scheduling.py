from api.cli.declaring import Subject
from api.cli.session import Session
from flowledger.values import Document

scheduling = Subject("scheduling", "Pause and resume a whole installation.")


@scheduling.query
def status(cli: Session) -> None:
    """Say whether it is paused."""
    cli.show(cli.get("/scheduling"), _state)


@scheduling.command
def pause(cli: Session) -> None:
    """Make no tick and start no attempt. What is running goes on."""
    cli.done(cli.post("/scheduling/pause"), "Paused.")


@scheduling.command
def resume(cli: Session) -> None:
    """Go on. The ticks that were missed follow each task's catch_up."""
    cli.done(cli.post("/scheduling/resume"), "Resumed.")


def _state(found: Document) -> str:
    if found["isolated"]:
        return "Paused. It sends nothing, and reads no Kafka topic, until it is resumed."
    return "Paused." if found["paused"] else "Running."

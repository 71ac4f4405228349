from api.cli.declaring import Subject
from api.cli.session import Session

scheduling = Subject("scheduling", "Pause and resume a whole installation.")


@scheduling.query
def status(cli: Session) -> None:
    """Say whether it is paused."""
    cli.show(cli.get("/scheduling"), lambda found: "Paused." if found["paused"] else "Running.")


@scheduling.command
def pause(cli: Session) -> None:
    """Make no tick and start no attempt. What is running goes on."""
    cli.done(cli.post("/scheduling/pause"), "Paused.")


@scheduling.command
def resume(cli: Session) -> None:
    """Go on. The ticks that were missed follow each task's catch_up."""
    cli.done(cli.post("/scheduling/resume"), "Resumed.")

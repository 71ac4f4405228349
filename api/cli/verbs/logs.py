from typing import Annotated

from api.cli import terminal
from api.cli.declaring import query
from api.cli.naming import Scheduled, instances_of, is_id
from api.cli.options import Attempt
from api.cli.session import Session
from api.cli.tables import cell


@query
def logs(
    cli: Session,
    target: Annotated[str, "A task, a workflow, or an instance's id."],
    *,
    follow: Annotated[bool, "-f", "Keep printing until the instance ends."] = False,
    attempt: Attempt = None,
    at: Scheduled = None,
) -> None:
    """Print what a task printed.

    A task or a workflow stands for its instance that started last. With --follow, one that has yet
    to end goes first.
    """
    if not is_id(target, "instance"):
        instances = instances_of(cli, target, at)
        pending = [each for each in instances if follow and _is_under_way(each)]
        chosen = max(pending or instances, key=lambda each: each["started_at"] or "")
        if chosen["task"] != target:
            terminal.tell(f"The log of {chosen['task']} at {cell(chosen['scheduled_at'])}:")
        target = chosen["id"]
    chunks = cli.stream("instances", target, "log", follow=follow, attempt=attempt)
    if cli.json:
        terminal.say_json({"instance": target, "log": b"".join(chunks).decode(errors="replace")})
    else:
        terminal.pour(chunks)


def _is_under_way(instance: dict[str, str]) -> bool:
    """Tomorrow's instance may exist already, and is not what someone wants to watch."""
    return instance["state"] in ("running", "waiting") and instance["waiting_for"] != "time"

from api.cli import layouts
from api.cli.declaring import query
from api.cli.following import obstacles
from api.cli.naming import Scheduled, instances_of, is_id
from api.cli.session import Session


@query
def explain(cli: Session, target: str, *, at: Scheduled = None) -> None:
    """Say why something is not running, and what would release it.

    TARGET is an instance's id, a run's id, or a task, which stands for its latest instance that
    has not succeeded.
    """
    if is_id(target, "run"):
        found = obstacles(cli, target)
        text = "\n".join(map(layouts.explanation, found)) or "Nothing holds this run up."
        cli.show({"items": found}, lambda _: text)
        return
    if not is_id(target, "instance"):
        instances = instances_of(cli, target, at)
        target = min(instances, key=lambda each: each["state"] == "succeeded")["id"]
    cli.show(cli.get("instances", target, "explain"), layouts.explanation)

from typing import Annotated

from api.cli import layouts
from api.cli.declaring import query
from api.cli.following import DONE, obstacles
from api.cli.naming import Scheduled, instances_of, is_id
from api.cli.session import Session
from flowledger.values import Document


@query
def explain(
    cli: Session,
    target: Annotated[str, "A task, a workflow, or the id of an instance or a run."],
    *,
    at: Scheduled = None,
) -> None:
    """Say why something is not running, and what would release it.

    A task or a workflow stands for its latest instance that has not succeeded.
    """
    if is_id(target, "run"):
        found = obstacles(cli, target)
        text = "\n".join(map(layouts.explanation, found)) or "Nothing holds this run up."
        cli.show({"items": found}, lambda _: text)
        return
    if not is_id(target, "instance"):
        instances = instances_of(cli, target, at)
        target = min(instances, key=_how_well_it_went)["id"]
    cli.show(cli.get("instances", target, "explain"), layouts.explanation)


def _how_well_it_went(instance: Document) -> tuple[bool, bool]:
    return instance["state"] in DONE, instance["state"] == "succeeded"

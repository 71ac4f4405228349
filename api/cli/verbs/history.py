from typing import Annotated

from api.cli import layouts
from api.cli.declaring import listing
from api.cli.naming import is_id, workflow_or_task
from api.cli.options import Actor, Batch, EventType, Everywhere, Order, Since
from api.cli.session import Session, given


@listing
def history(
    cli: Session,
    name: Annotated[str | None, "A workflow, a task or any id. Default: the whole project."] = None,
    *,
    actor: Actor = None,
    type: EventType = None,
    from_: Since = None,
    to: Annotated[str | None, "Up to this time."] = None,
    batch: Batch = None,
    order: Order = "newest",
    everywhere: Everywhere = False,
) -> None:
    """Show who did what, when and why.

    A workflow's history includes its tasks'.
    """
    filters = given(actor=actor, type=type, from_=from_, to=to, batch=batch, order=order)
    if name is None or is_id(name, "(?!workflow)[a-z]+"):
        page = cli.page("/history" if everywhere else "history", subject=name, **filters)
    else:
        page = workflow_or_task(name, lambda things: cli.page(things, name, "history", **filters))
    cli.table(page, *layouts.OPERATIONS)

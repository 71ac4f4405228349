from api.cli import layouts
from api.cli.declaring import query
from api.cli.naming import WorkflowOrTask, workflow_or_task
from api.cli.options import NewVersion, OldVersion
from api.cli.session import Session


@query
def diff(
    cli: Session, name: WorkflowOrTask, *, from_: OldVersion = None, to: NewVersion = None
) -> None:
    """Compare two versions of a task or a workflow."""
    found = workflow_or_task(name, lambda things: cli.get(things, name, "diff", from_=from_, to=to))
    cli.show(found, layouts.difference)

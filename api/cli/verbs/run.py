from api.cli.declaring import command
from api.cli.following import started
from api.cli.naming import workflow_or_task
from api.cli.options import At, Params, Wait
from api.cli.session import Session


@command
def run(
    cli: Session, workflow: str, *, at: At = None, params: Params = None, wait: Wait = False
) -> None:
    """Run a workflow, or one task, as it is in production."""
    answer = workflow_or_task(
        workflow, lambda things: cli.post(things, workflow, "run", at=at, params=params)
    )
    started(cli, answer, wait)

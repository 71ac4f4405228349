from api.cli.declaring import command
from api.cli.failures import Failure, Refused
from api.cli.following import started
from api.cli.naming import WorkflowOrTask, workflow_or_task
from api.cli.options import At, Params, Wait
from api.cli.session import Session
from api.cli.verbs.runs import runs


@command
def run(
    cli: Session, name: WorkflowOrTask, *, at: At = None, params: Params = None, wait: Wait = False
) -> None:
    """Run a workflow, or one task, as it is in production.

    To list, follow or cancel what was started, see `flowledger runs`.
    """
    try:
        answer = workflow_or_task(
            name, lambda things: cli.post(things, name, "run", at=at, params=params)
        )
    except Refused as refusal:
        if refusal.status == 404 and name in runs.commands:
            raise Failure(f"{refusal} Did you mean `flowledger runs {name}`?") from None
        raise
    started(cli, answer, wait)

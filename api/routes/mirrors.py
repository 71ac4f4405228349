"""What an operator asks of a task that mirrors a source."""

from api.http.inputs import Reason
from api.http.routing import PROJECT, Routes
from commands.continuous import mirrors
from commands.work import Work
from domain.instances.instance import Instance
from domain.runs.run import Run
from projections.instances import InstanceView
from projections.runs import RunView

routes = Routes("Tasks", f"{PROJECT}/tasks")


@routes.command("POST", "/{task}/resync", InstanceView)
def resync_task(work: Work, project: str, task: str, body: Reason = Reason()) -> Instance:
    """Restart a mirror, and have it copy its source afresh."""
    return mirrors.resync(work, project, task)


@routes.command("POST", "/{task}/compare", RunView)
def compare_task(work: Work, project: str, task: str, body: Reason = Reason()) -> Run:
    """Check a mirror's target against its source. The run fails if they differ."""
    return mirrors.compare(work, project, task)

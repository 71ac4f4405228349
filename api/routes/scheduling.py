"""Pausing a whole installation."""

from api.http.calls import Query
from api.http.inputs import Reason
from api.http.routing import Routes
from commands.installation.administering import set_paused
from commands.work import Work
from domain.installation.installation import installation_of
from domain.kernel.model import Model

routes = Routes("Server", "/scheduling")


class Scheduling(Model):
    paused: bool
    isolated: bool = False
    """After a restore: nothing is sent or taken in until it is resumed."""


@routes.query("", Scheduling)
def scheduling(query: Query) -> Scheduling:
    with query.reader() as reader:
        installation = installation_of(reader)
    return Scheduling(paused=installation.paused, isolated=installation.isolated)


@routes.command("POST", "/pause", None, Scheduling)
def pause_scheduling(work: Work, body: Reason = Reason()) -> dict[str, bool]:
    """No tick is made and no attempt starts. What is running goes on."""
    set_paused(work, True)
    return {"paused": True, "isolated": installation_of(work).isolated}


@routes.command("POST", "/resume", None, Scheduling)
def resume_scheduling(work: Work, body: Reason = Reason()) -> dict[str, bool]:
    """The ticks that were missed follow each task's `catch_up`."""
    set_paused(work, False)
    return {"paused": False, "isolated": False}

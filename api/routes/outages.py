"""Why a server takes no commands, and the ways out. Each server answers for itself."""

from functools import partial

from fastapi import Response
from pydantic import AwareDatetime, Field

from api.http.calls import Call, Query
from api.http.inputs import Reason
from api.http.routing import Routes
from commands.installation import recovering
from commands.work import Work
from domain.access.actors import InstallationRole, require_installation_role
from domain.installation.outages import Outage
from domain.kernel.errors import Conflict
from infra.ledger.batch import Command
from projections.operations import subjects_later_than

routes = Routes("Server", "/outage")


class OutageView(Outage):
    message: str | None
    """The cause and the remedy, in words."""


class ConfirmClock(Reason):
    time: AwareDatetime = Field(description="The right time, to within five minutes.")


class AcceptLoss(Reason):
    reached: int = Field(description="That of the loss which you have looked at.")


@routes.query("", OutageView)
def outage(query: Query) -> OutageView:
    """Whether the database has lost committed events, or its clock has leapt."""
    found = _survey(query, "admin", "auditor")
    return OutageView(**vars(found), message=str(found) or None)


@routes.command("POST", "/confirm-clock", None, Outage)
async def confirm_clock(call: Call, body: ConfirmClock) -> Response:
    """The database's clock is right. If the ledger is ahead of it, its time is set back."""

    def look(query: Query) -> tuple[Outage, dict[str, list[str]]]:
        found = _survey(query, "admin")
        if found.loss:
            raise Conflict(str(found.loss))
        if found.clock is None:
            return found, {}
        return found, subjects_later_than(query.connection, found.clock.database)

    found, ahead = await call.query(look)

    def confirm(work: Work) -> dict[str, object]:
        recovering.confirm_clock(work, body.time, found.clock, ahead)
        return dict(found)

    call.recovery = "clock" if found.clock else None
    return await call.command(confirm)


@routes.command("POST", "/accept-loss", None, Outage)
async def accept_loss(call: Call, body: AcceptLoss) -> Response:
    """Go on without the lost events, for good. It pauses scheduling."""
    found = await call.query(lambda query: _survey(query, "admin"))
    if loss := found.loss:
        if body.reached != loss.reached:
            raise Conflict(f"That is not the present loss. {loss}")
        call.recovery = "ledger"
        skip = partial(recovering.skip_lost_positions, loss=loss)
        command = Command(call.actor, skip, call.reason, recovery=call.recovery)
        while not call.dry_run and (await call.services.bus.submit(command)).value:
            pass

    def accept(work: Work) -> dict[str, object]:
        recovering.accept_loss(work, loss)
        return dict(found)

    return await call.command(accept)


def _survey(query: Query, *roles: InstallationRole) -> Outage:
    require_installation_role(query.viewer.actor, *roles)
    watchdog, connection = query.reads.watchdog, query.connection
    return Outage(loss=watchdog.loss(connection), clock=watchdog.clock_fault(connection))

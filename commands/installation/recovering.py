"""The ways out of an outage: believing the database's clock, and going on without lost events."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from commands.installation.administering import give_up_running_attempts, record_on_installation
from commands.instances.setting_back import set_back
from commands.work import Work
from domain.access.actors import require_installation_role
from domain.installation.installation import (
    ClockConfirmed,
    LossAccepted,
    PositionSkipped,
    installation_of,
)
from domain.installation.outages import ClockFault, Loss, agree
from domain.kernel.errors import Conflict

SKIPS_A_COMMAND = 2000


def confirm_clock(
    work: Work, time: datetime, fault: ClockFault | None, ahead: Mapping[str, Sequence[str]]
) -> None:
    """`ahead` has the ids, by kind, of all that has an event later than the database's time."""
    require_installation_role(work.actor, "admin")
    if not agree(time, work.now):
        raise Conflict(
            f"The database's clock says {work.now:%Y-%m-%dT%H:%M:%SZ}, which is not the time that "
            "you gave. Correct that clock if it is wrong."
        )
    if fault:
        record_on_installation(work, ClockConfirmed(expected=fault.expected, previous=fault.ledger))
        set_back(work, ahead)


def skip_lost_positions(work: Work, loss: Loss) -> bool:
    """One slice, and whether there are more. No position is given out twice, so that whoever has
    read up to a lost one misses nothing that follows.
    """
    require_installation_role(work.actor, "admin")
    for _ in range(min(SKIPS_A_COMMAND, loss.reached - work.position)):
        record_on_installation(work, PositionSkipped())
    return work.position < loss.reached


def accept_loss(work: Work, loss: Loss | None) -> None:
    require_installation_role(work.actor, "admin")
    if loss and installation_of(work).losses < loss.number:
        record_on_installation(work, LossAccepted(**vars(loss)))
        # Their results, or parts of their logs, may be among what was lost.
        give_up_running_attempts(work, "It was running when the database lost its last commits.")
        work.notes.append(
            "Scheduling is paused, since work whose record was lost will be done again. Repeat "
            "the lost commands that matter, and then run `flowledger scheduling resume`."
        )
        if loss.foreign:
            work.notes.append("Run `flowledger rebuild` first: the read models may be forged too.")

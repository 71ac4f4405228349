from collections.abc import Sequence

from commands.production import alters_production
from commands.work import Work, policy
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.erasures.erasure import (
    Erasure,
    ErasureBegan,
    ErasureEnded,
    ErasureOrdered,
    ErasureRejected,
    ErasureRequested,
    clues_key,
)
from domain.kernel.aggregates import Change
from domain.kernel.events import Fact
from domain.releases.release import ERASE, Release, ReleaseRejected


def request(work: Work, project: str, asked: ErasureRequested, clues: bytes | None) -> Erasure:
    name = authorize(work, project, Permission.ADMINISTER).name
    erasure = work.create(Erasure, work.new_id(Erasure), asked, name)
    if clues:
        work.attach(clues_key(erasure.id), clues)
    _begin(work, erasure)
    return erasure


@alters_production(ERASE)
def _begin(work: Work, erasure: Erasure) -> None:
    authorize(work, erasure.project, Permission.ADMINISTER)  # an operator approves all else
    work.record(erasure, [ErasureBegan()] if erasure.state == "pending" else [])


def begin_at_once(work: Work, project: str, asked: ErasureRequested) -> Erasure:
    """For what has expired: the setting that says so was approved."""
    erasure = work.create(Erasure, work.new_id(Erasure), asked, project)
    return work.record(erasure, [ErasureBegan()])


def advance(work: Work, id: str, event: ErasureOrdered | ErasureEnded) -> None:
    erasure = work.load(Erasure, id)
    if isinstance(event, ErasureEnded):
        work.attach(clues_key(id), None)
    work.record(erasure, [event])


def repeat(work: Work, facts: Sequence[Fact], size: int) -> None:
    """Record in a restored ledger the orders of an erasure that went on after its backup.

    `facts` are all that erasure's events, and `size` is how many events the backup held. The
    command's reason should be that of the first.
    """
    orders = [
        _within(fact.event, size)
        for fact in facts
        if isinstance(fact.event, ErasureOrdered) and fact.position > size
    ]
    if not orders:
        return
    id, asked = facts[0].subject, facts[0].event_as(ErasureRequested)
    asked = ErasureRequested(by=asked.by, selector="restore")
    erasure = work.get(Erasure, id) or work.create(Erasure, id, asked, facts[0].project)
    work.record(erasure, [*[ErasureBegan()] * (erasure.state != "erasing"), *orders])


def _within(order: ErasureOrdered, size: int) -> ErasureOrdered:
    """Later positions are about to be given to other events."""
    events = tuple(target for target in order.events if target.position <= size)
    return order.replace(events=events, searched_to=min(order.searched_to, size))


@policy(ReleaseRejected)
def drop_rejected_erasure(work: Work, change: Change[Release]) -> None:
    for proposal in change.after.proposals:
        erasure = work.get(Erasure, proposal.subject)
        if erasure and erasure.state == "pending":
            work.attach(clues_key(erasure.id), None)
            work.record(erasure, [ErasureRejected()])

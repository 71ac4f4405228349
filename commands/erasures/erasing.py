from commands.production import alters_production
from commands.work import Work, policy
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.erasures.erasure import (
    MOST_LISTED,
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
    first = {"found": asked.found[:MOST_LISTED], "not_erased": asked.not_erased[:MOST_LISTED]}
    erasure = work.create(Erasure, work.new_id(Erasure), asked.replace(**first), name)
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


def repeat(work: Work, fact: Fact, size: int) -> None:
    """Record in a restored ledger an order that was given after its backup of `size` events."""
    order = _within(fact.event_as(ErasureOrdered), size)
    asked = ErasureRequested(by=order.by, selector="restore")
    erasure = work.get(Erasure, fact.subject) or work.create(
        Erasure, fact.subject, asked, fact.project
    )
    work.record(erasure, [*[ErasureBegan()] * (erasure.state != "erasing"), order])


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

"""Ending an instance as `not_selected`. That takes no slot, so it does not wait for a claim."""

from collections.abc import Sequence

from commands.instances.assignments import take_occurrences
from commands.instances.faults import STEPS_A_TURN, if_possible
from commands.work import Work
from domain.instances.events import InstanceFailed
from domain.instances.instance import Instance
from domain.kernel.errors import Refusal
from domain.scheduling.needs import Need, Needs
from domain.scheduling.selection import unselection
from domain.scheduling.versions import version_of
from domain.tasks.versions import Submission


def is_selected(work: Work, instance: Instance, version: Submission, needs: Sequence[Need]) -> bool:
    """If it is not, it has ended."""
    try:
        event = unselection(work, instance, version, needs)
    except Refusal as refusal:
        failure = {"failure": "not_started", "message": str(refusal), "will_retry": False}
        work.record(instance, [InstanceFailed(**instance.about | failure)])
        return False
    if event:
        if event.occurrences:
            take_occurrences(work, instance, version)
        work.record(instance, [event])
    return event is None


def select_early(work: Work, id: str) -> None:
    """The claim asks again, so a fault, or a command that has done much, leaves it to that."""
    instance = work.get(Instance, id)
    if instance and instance.waiting_for in ("slot", "trigger") and work.spent <= STEPS_A_TURN:
        with if_possible(), work.budget(STEPS_A_TURN):
            needs = list(Needs(work, instance))
            if all(need.wait is None or need.wait.cause == "trigger" for need in needs):
                is_selected(work, instance, version_of(work, instance), needs)

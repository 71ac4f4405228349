"""Moving a wait or a watch between workers. A wait stays in the same attempt."""

from itertools import islice

from commands.work import Work
from domain.instances.events import InstanceHandedOver
from domain.instances.instance import Instance
from domain.instances.looks import LOOKOUTS, Look
from domain.triggers.trigger import Trigger, WatchHandedOver

MOST_AT_ONCE = 200


def hand_over(work: Work, look: Look, worker: str | None) -> None:
    if look.is_a_watch:
        trigger = work.load(Trigger, look.subject)
        work.record(trigger, [WatchHandedOver(trigger=trigger.name, worker=worker)])
    else:
        instance = work.load(Instance, look.subject)
        work.record(instance, [InstanceHandedOver(**instance.about, worker=worker)])


def take_some_away(work: Work, worker: str) -> bool:
    """From a worker that is gone. Returns whether it holds more."""
    for look in list(islice(work.scan(LOOKOUTS, worker), MOST_AT_ONCE)):
        hand_over(work, look, None)
    return work.find(LOOKOUTS, worker) is not None

"""Where waits and triggers' watches stand: queued for a worker, or held by one.

They have indexes of their own, so that however many there are, no other task's claim reads them.
"""

from typing import NamedTuple, Self

from domain.instances.events import InstanceStarted
from domain.kernel.indexes import Entry, Index
from domain.kernel.model import Model

_STREAMS = ("instance", "trigger")


class Look(NamedTuple):
    subject: str
    """An instance or a trigger."""
    number: int
    """Of the instance's attempt, or the trigger's watch."""
    group: str

    @property
    def is_a_watch(self) -> bool:
        return self.subject.startswith("trigger:")


class Looking(Model):
    """What a wait's attempt started with, for whichever worker takes it up later."""

    params: dict[str, str]
    outside: tuple[str, ...]

    @classmethod
    def since(cls, start: InstanceStarted) -> Self | None:
        return None if start.outside is None else cls(params=start.params, outside=start.outside)


UNCLAIMED = Index("unclaimed_looks", Look, streams=_STREAMS)  # resource group, in starting order
LOOKOUTS = Index("lookouts", Look, streams=_STREAMS)  # worker
# A task, a parent or a twin key → the ids of its running waits, for the limits that count them
LOOKING: Index = Index("looking", streams=("instance",))


def look_entry(look: Look, worker: str | None, rank: str) -> Entry:
    if worker is None:
        return UNCLAIMED.entry(look.group, look, order=rank)
    return LOOKOUTS.entry(worker, look, order=look.subject)

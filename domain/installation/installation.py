from datetime import datetime
from typing import Any, Self

from domain.kernel.aggregates import Aggregate, unexpected
from domain.kernel.events import Event, Fact

INSTALLATION = "installation"  # the id of its one stream


class Restored(Event, name="installation.restored"):
    """All events before this one came from an export or a backup. Its original may still be
    running, so it is paused and sends nothing until it is resumed.
    """

    checkpoint: str
    key: str


class SchedulingPaused(Event, name="installation.paused"):
    pass


class SchedulingResumed(Event, name="installation.resumed"):
    pass


class KeyChanged(Event, name="installation.key_changed"):
    key: str
    """It signs the checkpoints from here on."""
    previous: str


class LogsPruned(Event, name="installation.logs_pruned"):
    before: datetime
    """The logs of attempts that ended earlier are deleted. Their hashes stay."""


class Installation(Aggregate, stream="installation"):
    paused: bool = False
    isolated: bool = False
    """It may be a copy of one that still runs, so it exchanges nothing with the outside."""
    key: str | None = None
    logs_pruned_before: datetime | None = None

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls(id=fact.subject).evolve(fact)

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case SchedulingPaused():
                return self.replace(paused=True)
            case SchedulingResumed():
                return self.replace(paused=False, isolated=False)
            case KeyChanged(key=key):
                return self.replace(key=key)
            case LogsPruned(before=before):
                return self.replace(logs_pruned_before=before)
            case Restored():
                return self.replace(paused=True, isolated=True, key=None)
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.id

    def audited(self) -> dict[str, Any]:
        return {"paused": self.paused, "key": self.key}

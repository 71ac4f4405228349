"""What is remembered of a continuous task across its attempts, versions and times in production."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, Self

from domain.instances.events import Chore
from domain.instances.instance import Instance
from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.erasable import Kept
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.model import Model
from domain.reader import Reader

# project → the ids of all its own. The empty key has those of every project that have not ended.
SUPERVISORS: Index = Index("supervisors", streams=("supervisor",))


class Held(Model):
    """The leftovers that a version may have made, and that only its own settings can reach."""

    version: str
    source: Annotated[str, Kept]
    sql: Annotated[str, Kept]  # it names a slot by the task's id


class SupervisorEvent(Event):
    task: str


class VersionAssigned(SupervisorEvent, name="supervisor.version_assigned"):
    """From the attempt after `outdated` on, the instance runs this version."""

    instance: str
    version: str
    outdated: int = 0


class ResyncRequested(SupervisorEvent, name="supervisor.resync_requested"):
    outdated: int


class LeftoversNoted(SupervisorEvent, name="supervisor.leftovers_noted"):
    held: Held


class ChoreQueued(SupervisorEvent, name="supervisor.chore_queued"):
    chore: Chore
    instance: str


class TimePassed(SupervisorEvent, name="supervisor.time_passed"):
    """All that its source committed before then is in its target. It is recorded only when that
    releases an instance which waits for the task.
    """

    passed: datetime | None = None
    """Absent if the ledger's time was set back, which voids what was passed before."""


class SupervisionEnded(SupervisorEvent, name="supervisor.ended"):
    """The task has left production, and nothing of it runs any more."""


class Supervisor(InProject, stream="supervisor"):
    task: str
    instance: str
    version: str
    outdated: int
    """Attempts up to this one began before the latest version or resync."""
    resyncs: int = 0
    passed: datetime | None = None
    held: Held | None = None
    dropped: Held | None = None
    """What the latest drop is about."""
    chores: dict[Chore, str] = {}
    """The latest instance of each."""
    ended: bool = False

    @classmethod
    def id_of(cls, task_id: str) -> str:
        return f"{cls.stream_kind}:{task_id}"

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact)

    def evolve(self, fact: Fact) -> Self:
        match event := fact.event:
            case VersionAssigned():
                return self.replace(**vars(event), passed=None, ended=False)
            case ResyncRequested():
                return self.replace(**vars(event), passed=None, resyncs=self.resyncs + 1)
            case LeftoversNoted():
                return self.replace(**vars(event))
            case ChoreQueued(chore="drop"):
                # The position that its target has stored is of no use without the slot.
                chores, resyncs = {event.chore: event.instance}, self.resyncs + 1
                return self.replace(chores=chores, held=None, dropped=self.held, resyncs=resyncs)
            case ChoreQueued():
                return self.replace(chores=self.chores | {event.chore: event.instance})
            case TimePassed():
                return self.replace(**vars(event))
            case SupervisionEnded():
                return self.replace(ended=True)
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.task

    @property
    def task_id(self) -> str:
        return self.id.partition(":")[2]

    def has_passed(self, moment: datetime) -> bool:
        return self.passed is not None and self.passed >= moment

    def entries(self) -> Iterator[Entry]:
        yield SUPERVISORS.entry(self.project, self.id, order=self.id)
        if not self.ended:
            yield SUPERVISORS.entry("", self.id, order=self.id)

    def audited(self) -> dict[str, Any]:
        return {"version": self.version, "resyncs": self.resyncs, "passed": self.passed}


def supervisor_of(reader: Reader, task_id: str) -> Supervisor | None:
    return reader.get(Supervisor, Supervisor.id_of(task_id))


def latest_chore(reader: Reader, supervisor: Supervisor | None, chore: Chore) -> Instance | None:
    id = supervisor.chores.get(chore) if supervisor else None
    return reader.load(Instance, id) if id else None

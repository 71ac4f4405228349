from collections.abc import Iterator
from datetime import date, datetime
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from domain.instances.events import Kind
from domain.instances.instance import Instance, tick_key
from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.model import Model

RunState = Literal["running", "succeeded", "failed", "killed"]

SCHEDULED_RUNS: Index = Index("scheduled_runs", history=True)  # a workflow's tick key → run id
BUSY_RUNS: Index = Index("busy_runs")  # ids of those with instances yet to make, or to cancel


class Backfill(Model):
    first: date
    last: date
    order: Literal["oldest_first", "newest_first"] = "oldest_first"
    parallelism: int | None = None
    ignore_missing: bool = False
    """Do not wait for upstream ticks, outside the backfill, that have no instance."""
    total: int


class RunEvent(Event):
    kind: Kind
    workflow: str | None = None
    scheduled_at: datetime | None = None


class RunCreated(RunEvent, name="run.created"):
    workflow_id: str | None = None
    task_ids: tuple[str, ...] = ()
    """Empty for a scheduled run, which gains each task as its tick comes."""
    params: Annotated[dict[str, str], Erasable("parameter")] = {}
    backfill: Backfill | None = None
    occurrence: str | None = None
    """What started a triggered run."""
    called_by: str | None = None
    """The instance of a `workflow` task that started it."""


class RunExtended(RunEvent, name="run.extended"):
    """A backfill has made this many of its instances."""

    made: int


class RunCancelRequested(RunEvent, name="run.cancel_requested"):
    pass


class RunCancelled(RunEvent, name="run.cancelled"):
    """Each of its unfinished instances has been killed, or is being."""


class RunSucceeded(RunEvent, name="run.succeeded"):
    pass


class RunFailed(RunEvent, name="run.failed"):
    pass


class RunKilled(RunEvent, name="run.killed"):
    pass


class RunReopened(RunEvent, name="run.reopened"):
    pass


_REACHING: dict[RunState, type[RunEvent]] = {
    "running": RunReopened,
    "succeeded": RunSucceeded,
    "failed": RunFailed,
    "killed": RunKilled,
}
_REACHED = {event: state for state, event in _REACHING.items()}


class Run(InProject, stream="run"):
    kind: Kind
    workflow: str | None
    workflow_id: str | None
    scheduled_at: datetime | None
    task_ids: tuple[str, ...]
    params: dict[str, str]
    backfill: Backfill | None
    occurrence: str | None = None
    called_by: str | None = None
    created_by: str
    created_at: datetime
    created_position: int | None = None
    """None for one that is only supposed."""
    made: int = 0
    cancelling: bool = False
    cancelled: bool = False
    state: RunState = "running"
    ended_at: datetime | None = None

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(
            fact, created_by=fact.actor, created_at=fact.time, created_position=fact.position
        )

    @classmethod
    def supposed(cls, project: str, event: RunCreated, at: datetime) -> Self:
        """For asking what its instances would wait for."""
        return cls(id="", project=project, created_by="", created_at=at, **vars(event))

    def evolve(self, fact: Fact) -> Self:
        match event := fact.event:
            case RunExtended():
                return self.replace(made=event.made)
            case RunCancelRequested():
                return self.replace(cancelling=True, cancelled=True)
            case RunCancelled():
                return self.replace(cancelling=False)
            case RunEvent() if state := _REACHED.get(type(event)):
                return self.replace(state=state, ended_at=None if state == "running" else fact.time)
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.workflow or self.id

    @property
    def about(self) -> dict[str, Any]:
        return {"kind": self.kind, "workflow": self.workflow, "scheduled_at": self.scheduled_at}

    @property
    def weight(self) -> int:
        return 1 + len(self.task_ids) // 20

    @cached_property
    def members(self) -> frozenset[str]:
        return frozenset(self.task_ids)

    @property
    def unmade(self) -> int:
        return self.backfill.total - self.made if self.backfill else 0

    @property
    def has_slices_left(self) -> bool:
        return self.cancelling or (self.unmade > 0 and not self.cancelled)

    def entries(self) -> Iterator[Entry]:
        if self.kind == "scheduled" and self.workflow_id and self.scheduled_at:
            yield SCHEDULED_RUNS.entry(tick_key(self.workflow_id, self.scheduled_at), self.id)
        if self.has_slices_left:
            yield BUSY_RUNS.entry("", self.id, order=self.id)

    def audited(self) -> dict[str, Any]:
        return {"state": self.state}


def conclude(run: Run, unfinished: Instance | None, setback: Instance | None) -> list[Event]:
    """Given the first of the run's entries in those two indexes."""
    state: RunState
    if run.has_slices_left or (unfinished and unfinished.outcome == "pending"):
        state = "running"
    elif not (unfinished or setback or run.unmade):
        state = "succeeded"
    else:
        state = "killed" if run.cancelled or (setback and setback.state != "failed") else "failed"
    return [] if state == run.state else [_REACHING[state](**run.about)]


def cancel(run: Run, has_unfinished: bool = False) -> list[Event]:
    """A failed run can be cancelled too, while instances wait behind its failure."""
    is_needed = (run.state == "running" or has_unfinished) and not run.cancelling
    return [RunCancelRequested(**run.about)] if is_needed else []

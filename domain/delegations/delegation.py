"""What an instance keeps of its latest attempt that had no process."""

from datetime import datetime
from typing import Literal, Self

from domain.instances import events as e
from domain.kernel.aggregates import unexpected
from domain.kernel.events import Fact
from domain.kernel.model import Model


class Delegation(Model):
    attempt: int
    deadline: datetime | None = None
    timed_out: bool = False
    run: str | None = None
    """The one that it started. An approval has none."""
    resumes: bool = False
    """The next attempt follows that run again, and starts no other."""
    verdict: Literal["approved", "rejected"] | None = None
    decided_by: str | None = None

    @classmethod
    def begin(cls, event: e.Delegated) -> Self:
        run = event.called_run if isinstance(event, e.WorkflowCalled) else None
        return cls(attempt=event.attempt, deadline=event.deadline, run=run)

    def evolve(self, fact: Fact) -> Self:
        match event := fact.event:
            case e.InstanceApproved():
                return self.replace(verdict="approved", decided_by=fact.actor)
            case e.InstanceRejected():
                return self.replace(verdict="rejected", decided_by=fact.actor)
            case e.DeadlinePassed():
                return self.replace(timed_out=True)
            case e.InstanceRerun():
                return self.replace(resumes=bool(event.resumes))
        raise unexpected(fact)

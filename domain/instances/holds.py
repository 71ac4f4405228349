from datetime import datetime
from typing import Self

from domain.kernel.events import Fact
from domain.kernel.model import Model


class Hold(Model):
    """A freeze: who put it on which project, workflow, task or instance, and why."""

    subject: str
    by: str
    at: datetime
    reason: str | None = None

    @classmethod
    def of(cls, fact: Fact) -> Self:
        return cls(subject=fact.subject, by=fact.actor, at=fact.time, reason=fact.reason)

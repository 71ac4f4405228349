"""The record of a batch. Its changes are ordinary events that share its correlation id."""

from datetime import datetime
from typing import Annotated, Literal, Self

from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.kernel.model import Model

MAX_ITEMS = 10_000


class Item(Model):
    task: str
    outcome: Literal["changed", "unchanged", "proposed", "refused"]
    error: str | None = None


class BatchRecorded(Event, name="batch.recorded"):
    operation: str
    counts: dict[str, int]
    items_digest: Annotated[str, Erasable("hash")]
    """The items are a long list, and so a blob."""


class Batch(InProject, stream="batch"):
    operation: str
    counts: dict[str, int]
    items_digest: str
    actor: str
    time: datetime
    correlation_id: str

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(
            fact, actor=fact.actor, time=fact.time, correlation_id=fact.correlation_id
        )

    def evolve(self, fact: Fact) -> Self:
        raise unexpected(fact)

    @property
    def label(self) -> str:
        return self.operation

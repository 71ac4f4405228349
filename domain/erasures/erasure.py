"""An erasure is requested, begins once approved, orders what is to go a slice at a time, and ends.

Each order is recorded before it is carried out, so a value is never missing without one.
"""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from domain.kernel.aggregates import InProject, unexpected
from domain.kernel.erasable import Erasable, Kept
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.model import Model

ErasureState = Literal["pending", "rejected", "erasing", "completed", "failed"]
Selector = Literal["containing", "named", "age", "restore"]

MOST_LISTED = 200  # so that two lists fit in an event
MOST_SHOWN = 10_000  # by a dry run

ERASING: Index = Index("erasing", streams=("erasure",))  # the ids of those under way
LAST_ERASED: Index = Index("last_erased", streams=("erasure",))  # where the latest ended
# A log's or a file's key → the erasure that took it, where no erased hash says so.
ERASED_CONTENTS: Index = Index("erased_contents", streams=("erasure",))


class Counts(Model):
    values: int = 0
    logs: int = 0
    files: int = 0
    not_erased: int = 0


class Found(Model):
    """Where something is, and never what."""

    position: int
    subject: str
    type: str
    fields: Annotated[tuple[str, ...], Kept]


class NotErased(Found):
    cause: Literal["format_1", "name", "live", "running"]


class Target(Model):
    position: int
    subject: str
    values: tuple[int, ...]
    """Their numbers, in the order of the event's salts."""
    files: tuple[int, ...] | None = None
    """Those of them that name a file which nothing else refers to. It goes too."""


class Log(Model):
    instance: str
    attempt: int
    unmarked: bool | None = None
    """No event has a hash of it that can be erased."""

    @property
    def key(self) -> str:
        return f"{self.instance}/{self.attempt}"


class ErasureRequested(Event, name="erasure.requested"):
    by: str
    selector: Selector
    with_installation: bool | None = None
    """It also covers the events that belong to no project."""
    named: Annotated[tuple[str, ...], Kept] = ()
    """Ids, each with `@` and a version if it names one."""
    counts: Counts = Counts()
    found: tuple[Found, ...] = ()
    not_erased: tuple[NotErased, ...] = ()


class ErasureBegan(Event, name="erasure.began"):
    pass


class ErasureRejected(Event, name="erasure.rejected"):
    pass


class ErasureOrdered(Event, name="erasure.ordered"):
    """These are being erased. A subscriber that has kept any of them should do the same."""

    by: str
    events: tuple[Target, ...] = ()
    logs: tuple[Log, ...] = ()
    files: Annotated[tuple[str, ...], Kept] = ()
    """The hashes of files that events of format 1 refer to."""
    searched_to: int
    """A file stays if an event after this position refers to it."""

    def entries(self, fact: Fact) -> list[Entry]:
        keys = [*self.files, *(log.key for log in self.logs if log.unmarked)]
        return [ERASED_CONTENTS.entry(key, fact.subject) for key in keys]


class ErasureEnded(Event):
    def entries(self, fact: Fact) -> list[Entry]:
        return [LAST_ERASED.entry("", str(fact.position))]


class ErasureCompleted(ErasureEnded, name="erasure.completed"):
    not_erased: tuple[NotErased, ...] = ()
    not_erased_count: int = 0


class ErasureFailed(ErasureEnded, name="erasure.failed"):
    message: Annotated[str, Erasable("message")]


class Erasure(InProject, stream="erasure"):
    by: str
    reason: str
    selector: Selector
    with_installation: bool | None = None
    named: tuple[str, ...]
    counts: Counts
    """What was found, and once it has begun, what has been ordered."""
    found: tuple[Found, ...]
    not_erased: tuple[NotErased, ...]
    requested_at: datetime
    state: ErasureState = "pending"
    approved_by: str | None = None
    ended_at: datetime | None = None
    message: str | None = None
    orders: int = 0

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact, reason=fact.reason or "", requested_at=fact.time)

    def evolve(self, fact: Fact) -> Self:
        match event := fact.event:
            case ErasureBegan():
                is_second = fact.actor != self.by and self.selector != "restore"
                return self.replace(state="erasing", approved_by=fact.actor if is_second else None)
            case ErasureRejected():
                return self.replace(state="rejected", ended_at=fact.time)
            case ErasureOrdered():
                return self.replace(counts=self._counting(event), orders=self.orders + 1)
            case ErasureCompleted():
                counts = self._ordered.replace(not_erased=event.not_erased_count)
                return self.replace(
                    state="completed",
                    ended_at=fact.time,
                    counts=counts,
                    not_erased=event.not_erased,
                )
            case ErasureFailed():
                return self.replace(
                    state="failed", ended_at=fact.time, counts=self._ordered, message=event.message
                )
        raise unexpected(fact)

    @property
    def _ordered(self) -> Counts:
        return self.counts if self.orders else Counts(not_erased=self.counts.not_erased)

    def _counting(self, order: ErasureOrdered) -> Counts:
        so_far, files = self._ordered, sum(len(each.files or ()) for each in order.events)
        return so_far.replace(
            values=so_far.values + sum(len(each.values) for each in order.events),
            logs=so_far.logs + len(order.logs),
            files=so_far.files + files + len(order.files),
        )

    @property
    def label(self) -> str:
        return self.id

    @property
    def weight(self) -> int:
        return 1 + (len(self.found) + len(self.not_erased)) // 5

    def entries(self) -> list[Entry]:
        return [ERASING.entry("", self.id, order=self.id)] if self.state == "erasing" else []

    def audited(self) -> dict[str, Any]:
        return {"state": self.state}


def clues_key(erasure: str) -> str:
    """Of the attachment that says where to read the text again, until the erasure ends."""
    return f"clues/{erasure}"

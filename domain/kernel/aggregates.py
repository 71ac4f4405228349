"""An aggregate is the fold of one stream. Decisions, indexes and views all use this one fold."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, ClassVar, Generic, Self, TypeVar

import orjson

from domain.kernel.events import Fact
from domain.kernel.indexes import Entry
from domain.kernel.model import Model
from domain.kernel.stored import load

AGGREGATE_KINDS: dict[str, type["Aggregate"]] = {}


class Aggregate(Model):
    """Declared as `class Task(Aggregate, stream="task")`; it folds the events named `task.*`."""

    stream_kind: ClassVar[str]

    id: str

    def __init_subclass__(cls, stream: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if stream:
            cls.stream_kind = stream
            AGGREGATE_KINDS[stream] = cls

    @classmethod
    @abstractmethod
    def begin(cls, fact: Fact) -> Self:
        """The state after the stream's first event."""

    @classmethod
    def made_by(cls, fact: Fact, **values: Any) -> Self:
        """For `begin`: a state with the event's fields, and these besides."""
        return load(
            cls, {"id": fact.subject, "project": fact.project, **vars(fact.event), **values}
        )

    @abstractmethod
    def evolve(self, fact: Fact) -> Self:
        """The state after one more event."""

    @property
    @abstractmethod
    def label(self) -> str:
        """What people call it."""

    @property
    def scope(self) -> str | None:
        """The project whose members may see its events; None for the installation's own."""
        return None

    @property
    def in_production(self) -> bool:
        """Whether a change to it alters production."""
        return True

    @property
    def weight(self) -> int:
        """Roughly how many ordinary states' worth of memory it holds."""
        return 1

    def entries(self) -> Iterable[Entry]:
        """The index entries that hold while it is in this state."""
        return ()

    def audited(self) -> dict[str, Any]:
        """The values whose before and after the operation log shows."""
        return {}


class InProject(Aggregate):
    project: str

    @property
    def scope(self) -> str:
        return self.project


class Named(InProject):
    """Its name is its identity, so one that is deleted and made again goes on with its history."""

    progress: ClassVar[frozenset[str]] = frozenset()
    """The fields that change by themselves, and not by an edit."""

    name: str
    deleted: bool = False

    @classmethod
    def id_of(cls, project: str, name: str) -> str:
        return f"{cls.stream_kind}:{project}:{name}"

    @property
    def label(self) -> str:
        return self.name

    @property
    def etag(self) -> str:
        settings = self.model_dump(mode="json", exclude=set(self.progress))
        return sha256(orjson.dumps(settings, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]


N = TypeVar("N", bound=Named)
A = TypeVar("A", bound=Aggregate)


@dataclass(slots=True)
class Change(Generic[A]):
    fact: Fact
    before: A | None
    after: A


def evolve(state: Aggregate | None, fact: Fact) -> Aggregate:
    if state is None:
        return AGGREGATE_KINDS[fact.event.stream_kind].begin(fact).whole()
    return state.evolve(fact)


def index_changes(old: Sequence[Entry], new: Sequence[Entry]) -> list[Entry]:
    """The entries to remove and to set, in that order, when a state's entries change."""
    if not old or old == new:
        return [] if old else list(new)
    before, after = set(old), set(new)
    return [
        *[Entry(name, key, order, None) for name, key, order, _ in before - after],
        *after - before,
    ]


def unexpected(fact: Fact) -> TypeError:
    """An event that a fold does not know is a fault; skipping it would falsify the state."""
    return TypeError(f"{fact.event.event_type} at position {fact.position} does not apply here.")

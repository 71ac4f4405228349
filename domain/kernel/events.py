"""Events say what happened. Facts add when, where in the ledger, and by whom."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, TypeVar

from domain.kernel.indexes import Entry
from domain.kernel.model import Model

EVENT_TYPES: dict[str, type["Event"]] = {}


class Event(Model):
    """Declared as `class TaskFrozen(TaskEvent, name="task.frozen")`.

    The name is public and stored, so it never changes. Its first part is the aggregate's kind.
    A shape changes only by gaining optional fields. If older events meant something other than a
    new field's default, `upcast` says what.
    """

    event_type: ClassVar[str]
    stream_kind: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if name:
            cls.event_type = f"flowledger.{name}"
            cls.stream_kind = name.partition(".")[0]
            if EVENT_TYPES.setdefault(cls.event_type, cls) is not cls:
                raise TypeError(f"Two events are named {name}.")

    def entries(self, fact: "Fact") -> Iterable[Entry]:
        """Index entries that outlast the state, such as where in a stream a version was made."""
        return ()


E = TypeVar("E", bound=Event)


@dataclass(slots=True)
class Fact:
    id: str
    position: int
    time: datetime
    subject: str
    stream_version: int
    project: str | None
    actor: str
    token_id: str | None
    correlation_id: str
    reason: str | None
    event: Event

    def event_as(self, kind: type[E]) -> E:
        if not isinstance(self.event, kind):
            raise TypeError(f"The event at position {self.position} is no {kind.__name__}.")
        return self.event

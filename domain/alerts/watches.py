"""What rules and baselines share: a name in a project, people to tell, and a daily deadline."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field

from domain.alerts.escalation import EscalationDefinition, EscalationSettings
from domain.kernel.aggregates import Named, unexpected
from domain.kernel.events import Event, Fact
from domain.kernel.indexes import Entry, Index
from domain.kernel.names import Name, UserName
from domain.schedules.definition import Schedule, TimeZone
from domain.schedules.spelling import read_time
from domain.schedules.timetable import Timetable, timetable
from domain.tasks.addresses import Reference
from domain.tasks.definition import OneOrMore

TimeOfDay = Annotated[
    str, BeforeValidator(lambda value: read_time(value).isoformat().removesuffix(":00"))
]
References = Annotated[tuple[Reference, ...], Field(max_length=1000), OneOrMore]


class WatchDefinition(EscalationDefinition):
    tasks: References = ()
    timezone: TimeZone | None = Field(None, description="Of `by`. Default: the project's.")
    users: Annotated[tuple[UserName, ...], Field(max_length=100), OneOrMore] = Field(
        (), description="Who is told. Default: the owners."
    )
    channels: Annotated[tuple[Name, ...], Field(max_length=32), OneOrMore] = ()


class WatchSettings(EscalationSettings):
    name: str
    tasks: dict[str, str]
    """Ids, and their addresses at the time."""
    by: str | None = None
    timezone: str
    users: tuple[str, ...]
    channels: tuple[str, ...]


class WatchSet(WatchSettings, Event):
    pass


class WatchDeleted(Event):
    name: str


class DeadlinePassed(Event):
    name: str
    deadline: datetime


class WatchSetBack(Event):
    """The ledger's time was set back, so the deadlines from now on are yet to be judged."""

    name: str


class Watch(WatchSettings, Named):
    index: ClassVar[Index]
    """Lists them under their project, and all of them under the empty key."""
    noun: ClassVar[str]
    progress = frozenset({"judged_to"})

    since: int
    """The position at which it was made. It ignores earlier events."""
    judged_to: datetime
    """Deadlines up to this one are settled, or came before it."""

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        return cls.made_by(fact, since=fact.position, judged_to=fact.time)

    def evolve(self, fact: Fact) -> Self:
        match event := fact.event:
            case WatchSet() if self.deleted:
                return self.begin(fact)
            case WatchSet():
                moved = (event.by, event.timezone) != (self.by, self.timezone)
                return self.replace(**vars(event), judged_to=fact.time if moved else self.judged_to)
            case DeadlinePassed():
                return self.replace(judged_to=event.deadline)
            case WatchSetBack():
                return self.replace(judged_to=fact.time)
            case WatchDeleted():
                return self.replace(deleted=True)
        raise unexpected(fact)

    def deadline_after(self, moment: datetime) -> datetime:
        deadline = self._deadlines.next_after(moment)
        assert deadline
        return deadline

    def deadline_before(self, moment: datetime) -> datetime:
        """A deadline covers the ticks from the one before it on."""
        deadline = self._deadlines.previous_tick(moment)
        assert deadline
        return deadline

    def has_deadline(self, moment: datetime) -> bool:
        is_timed = self.by is not None and not self.deleted
        return is_timed and self.deadline_after(self.deadline_before(moment)) == moment

    def unjudged_deadline(self, now: datetime) -> datetime | None:
        """The oldest, so that each of those which passed in an outage gets its verdict."""
        oldest = self.deadline_after(self.judged_to) if self.by else None
        return oldest if oldest and oldest <= now else None

    def local(self, moment: datetime) -> str:
        return f"{moment.astimezone(self._deadlines.zone):%Y-%m-%d %H:%M %Z}"

    @property
    def _deadlines(self) -> Timetable:
        return timetable(Schedule(cycle="day", at=self.by), self.timezone)

    def entries(self) -> list[Entry]:
        keys = () if self.deleted else ("", self.project)
        return [self.index.entry(key, self.id, order=self.id) for key in keys]

    def audited(self) -> dict[str, Any]:
        return self.model_dump(exclude={"id", "project", "name", "since", "judged_to"})

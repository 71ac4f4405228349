"""A trigger's definition, and the periods that it divides time into."""

from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator

from domain.kernel.aggregates import Named, unexpected
from domain.kernel.durations import Duration
from domain.kernel.erasable import Erasable
from domain.kernel.events import Event, Fact
from domain.schedules.definition import Schedule
from domain.schedules.timetable import Timetable, timetable

Cycle = Literal["minute", "hour", "day"]
Consumption = Literal["broadcast", "single"]


def _not_zero(length: timedelta) -> timedelta:
    if not length:
        raise ValueError("It cannot be zero. Leave it out to have no limit.")
    return length


Limit = Annotated[Duration, AfterValidator(_not_zero)]

_SCHEDULES = {
    "minute": Schedule.model_construct(cycle="minute", every=1),
    "hour": Schedule.model_construct(cycle="hour", every=1),
    "day": Schedule.model_construct(cycle="day"),
}


class TriggerSet(Event, name="trigger.set"):
    """A trigger was made, or its definition was replaced."""

    trigger: str
    cycle: Cycle
    ttl: Duration | None = None
    consumption: Consumption = "broadcast"
    description: Annotated[str, Erasable("description")] | None = None


class TriggerDeleted(Event, name="trigger.deleted"):
    trigger: str


class Trigger(Named, stream="trigger"):
    cycle: Cycle
    ttl: Duration | None
    consumption: Consumption
    description: str | None

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        event = fact.event_as(TriggerSet)
        return cls.made_by(fact, name=event.trigger)

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case TriggerSet():
                return self.begin(fact)
            case TriggerDeleted():
                return self.replace(deleted=True)
        raise unexpected(fact)

    @property
    def definition(self) -> TriggerSet:
        return TriggerSet(trigger=self.name, **vars(self))

    def periods(self, zone: str) -> Timetable:
        return timetable(_SCHEDULES[self.cycle], zone)

    def period_at(self, moment: datetime, zone: str) -> str:
        """A day goes by its local date, and a shorter period by the instant that it starts."""
        period = self.periods(zone).period(moment)
        return str(period.day or f"{period.start:%Y-%m-%dT%H:%M:%SZ}")

    def audited(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"id", "project", "name"})

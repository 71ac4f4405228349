"""A project's named calendar, with what it said at each time: past ticks must not change."""

from datetime import datetime
from typing import Any, Self

from domain.kernel.aggregates import Named, unexpected
from domain.kernel.events import Event, Fact
from domain.kernel.model import AsWritten
from domain.schedules.calendars import Calendar


class CalendarSet(Event, name="calendar.set"):
    name: str
    dates: AsWritten[Calendar]


class CalendarDeleted(Event, name="calendar.deleted"):
    name: str


class NamedCalendar(Named, stream="calendar"):
    revisions: tuple[tuple[datetime, AsWritten[Calendar]], ...] = ()

    @classmethod
    def begin(cls, fact: Fact) -> Self:
        name = fact.event_as(CalendarSet).name
        return cls(id=fact.subject, project=fact.project, name=name).evolve(fact)

    def evolve(self, fact: Fact) -> Self:
        match fact.event:
            case CalendarSet(dates=dates):
                # There are later ones only after the ledger's time was set back.
                past = (each for each in self.revisions if each[0] <= fact.time)
                return self.replace(revisions=(*past, (fact.time, dates)), deleted=False)
            case CalendarDeleted():
                return self.replace(deleted=True)
        raise unexpected(fact)

    @property
    def dates(self) -> Calendar:
        return self.revisions[-1][1]

    def dates_at(self, moment: datetime) -> Calendar:
        earlier = [dates for since, dates in self.revisions if since <= moment]
        return earlier[-1] if earlier else self.revisions[0][1]

    def audited(self) -> dict[str, Any]:
        return {"dates": self.dates, "deleted": self.deleted}

"""Where each scheduled task stands in its schedule.

The cursor lives in an index, moved by the events that use up a tick. So a tick costs no event of
its own, and the task's stream does not grow with time.
"""

from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from domain.kernel.indexes import Entry, Index, instant_key
from domain.kernel.model import Model
from domain.projects.project import Project
from domain.schedules.history import ScheduleHistory

DAY_AHEAD_AT = time(23, 30)


class NextTick(Model):
    tick: datetime
    due: datetime
    """When to make its instance."""

    @classmethod
    def of(cls, tick: datetime | None, project: Project) -> Self | None:
        if tick is None:
            return None
        if project.generation == "at_tick":
            return cls(tick=tick, due=tick)
        zone = ZoneInfo(project.timezone)
        eve = tick.astimezone(zone).date() - timedelta(days=1)
        return cls(tick=tick, due=datetime.combine(eve, DAY_AHEAD_AT, zone).astimezone(UTC))


class Cursor(NamedTuple):
    task_id: str
    due: str
    tick: str
    last_made: str | None

    @property
    def next(self) -> NextTick:
        return NextTick(
            tick=datetime.fromisoformat(self.tick), due=datetime.fromisoformat(self.due)
        )

    @property
    def last(self) -> datetime | None:
        return datetime.fromisoformat(self.last_made) if self.last_made else None


CURSORS = Index("cursors", Cursor)  # task → its cursor
DUE = Index("due", Cursor)  # every cursor, the soonest first


class CursorMove(Model):
    was: NextTick | None = None
    now: NextTick | None = None
    last_made: datetime | None = None
    """The latest tick that has an instance."""

    def entries(self, task_id: str) -> list[Entry]:
        entries = [CURSORS.removal(task_id)]
        if self.was:
            entries.append(DUE.removal("", _place(self.was, task_id)))
        if self.now:
            last = instant_key(self.last_made) if self.last_made else None
            cursor = Cursor(task_id, instant_key(self.now.due), instant_key(self.now.tick), last)
            entries[0] = CURSORS.entry(task_id, cursor)
            entries.append(DUE.entry("", cursor, _place(self.now, task_id)))
        return entries


def tick_after(history: ScheduleHistory, moment: datetime) -> datetime | None:
    for era in history.during(moment, datetime.max.replace(tzinfo=UTC)):
        if (tick := era.timetable.next_after(max(moment, era.after))) and tick <= era.until:
            return tick
    return None


def tick_before(history: ScheduleHistory, moment: datetime) -> datetime | None:
    return next(filter(None, (era.last_before(moment) for era in history.back_from(moment))), None)


def _place(next_tick: NextTick, task_id: str) -> str:
    return f"{instant_key(next_tick.due)} {instant_key(next_tick.tick)} {task_id}"

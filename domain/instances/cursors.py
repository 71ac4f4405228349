"""Where each scheduled task stands in its schedule.

The cursor lives in an index, moved by the events that use up a tick. So a tick costs no event of
its own, and the task's stream does not grow with time.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import Literal, NamedTuple, Self
from zoneinfo import ZoneInfo

from domain.kernel.indexes import Entry, Index, instant_key
from domain.kernel.model import Model
from domain.projects.project import Project
from domain.schedules.history import ScheduleHistory

LATE_AFTER = timedelta(seconds=60)

DAY_AHEAD_AT = time(23, 30)
INSTANT = timedelta(microseconds=1)
FOR_EVER = datetime.max.replace(tzinfo=UTC)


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

    @property
    def next(self) -> NextTick:
        return NextTick(
            tick=datetime.fromisoformat(self.tick), due=datetime.fromisoformat(self.due)
        )

    def is_yet_to_make(self, tick: datetime) -> bool:
        return instant_key(tick) >= self.tick


class Gap(NamedTuple):
    """The ticks that one outage cost a task, both ends included."""

    first: str
    last: str

    def entry(self, task_id: str) -> Entry:
        return GAPS.entry(task_id, self, self._order)

    def removal(self, task_id: str) -> Entry:
        return GAPS.removal(task_id, self._order)

    @property
    def _order(self) -> str:
        return f"{(FOR_EVER - datetime.fromisoformat(self.last)) // INSTANT:018}"


CURSORS = Index("cursors", Cursor, history=True)  # task → its cursor
DUE = Index("due", Cursor, history=True)  # every cursor, the soonest first
GAPS = Index("gaps", Gap, history=True)  # task → its gaps, the latest first


class CursorMove(Model):
    was: NextTick | None = None
    now: NextTick | None = None
    skipped_to: datetime | None = None
    """The last of the ticks that it passed without making them."""

    @classmethod
    def of(cls, cursor: Cursor | None, to: NextTick | None) -> Self | None:
        was = cursor.next if cursor else None
        return None if was == to else cls(was=was, now=to)

    def entries(self, task_id: str) -> list[Entry]:
        entries = [CURSORS.removal(task_id)]
        if self.was:
            entries.append(DUE.removal("", _place(self.was, task_id)))
        if self.now:
            cursor = Cursor(task_id, instant_key(self.now.due), instant_key(self.now.tick))
            entries[0] = CURSORS.entry(task_id, cursor)
            entries.append(DUE.entry("", cursor, _place(self.now, task_id)))
        if self.was and self.skipped_to:
            gap = Gap(instant_key(self.was.tick), instant_key(self.skipped_to))
            entries.append(gap.entry(task_id))
        return entries


def tick_after(history: ScheduleHistory, moment: datetime) -> datetime | None:
    for era in history.during(moment, FOR_EVER):
        if (tick := era.timetable.next_after(max(moment, era.after))) and tick <= era.until:
            return tick
    return None


def tick_before(history: ScheduleHistory, moment: datetime) -> datetime | None:
    return next(filter(None, (era.last_before(moment) for era in history.back_from(moment))), None)


def _place(next_tick: NextTick, task_id: str) -> str:
    return f"{instant_key(next_tick.due)} {instant_key(next_tick.tick)} {task_id}"


def missed_ticks(
    catch_up: Literal["all", "latest", "none"],
    history: ScheduleHistory,
    first: datetime,
    now: datetime,
) -> Iterator[datetime]:
    """The ticks from `first` on that an outage delayed, and that are given up.

    `latest` keeps the last that is due, and `none` keeps it only if it is on time.
    """
    tick: datetime | None = first
    while catch_up != "all" and tick:
        following = tick_after(history, tick)
        overtaken = following is not None and following <= now
        if not overtaken and (catch_up == "latest" or now - tick <= LATE_AFTER):
            return
        yield tick
        tick = following

"""Which instance decides each of a task's ticks, as seen from one run."""

from collections.abc import Iterable
from datetime import datetime

from domain.instances.cursors import CURSORS, GAPS
from domain.instances.events import Kind
from domain.instances.instance import STATUSES, Status, tick_key
from domain.kernel.indexes import instant_key
from domain.reader import Reader
from domain.runs.run import Run
from domain.schedules.history import ScheduleHistory
from domain.schedules.timetable import Timetable
from domain.scheduling.backfills import as_backfilled
from domain.scheduling.versions import history_of, planned_timetable
from domain.tasks.task import Task


class TickView:
    def __init__(self, reader: Reader, run: Run) -> None:
        self._reader = reader
        self._run = run
        self._histories: dict[str, ScheduleHistory] = {}

    def history(self, task: Task) -> ScheduleHistory:
        history, backfill = self._as_it_stood(task), self._run.backfill
        if backfill is None or task.id not in self._run.members:
            return history
        planned_by = self._planned_by(task, history)
        if planned_by is history.current and not history.has_changed:
            return history
        return as_backfilled(history, planned_by, backfill.first, backfill.last)

    def is_backfilled(self, task: Task, tick: datetime) -> bool:
        """Whether this very run makes, or will make, that tick."""
        if (backfill := self._run.backfill) is None or task.id not in self._run.members:
            return False
        zone = self._planned_by(task, self._as_it_stood(task)).zone
        return backfill.first <= tick.astimezone(zone).date() <= backfill.last

    def deciding(self, task: Task, tick: datetime) -> Status | None:
        key, run = tick_key(task.id, tick), self._run
        if not self.is_backfilled(task, tick):
            return deciding(self._reader.scan(STATUSES, key), run.kind)
        statuses = self._reader.scan(STATUSES, key) if run.made else ()
        return next((s for s in statuses if s.run == run.id and s.outcome != "skipped"), None)

    def is_yet_to_come(self, task: Task, tick: datetime) -> bool:
        cursor = self._reader.find(CURSORS, task.id)
        return cursor is not None and cursor.is_yet_to_make(tick)

    def skipped_since(self, task: Task, tick: datetime) -> datetime | None:
        """If that tick was skipped, the first of those that were skipped along with it."""
        if any(s.kind == "scheduled" for s in self._reader.scan(STATUSES, tick_key(task.id, tick))):
            return tick  # made ahead, and then skipped
        if tick <= task.eras[0].since:
            return None
        key = instant_key(tick)
        gap = next((gap for gap in self._reader.scan(GAPS, task.id) if gap.first <= key), None)
        return datetime.fromisoformat(gap.first) if gap and key <= gap.last else None

    def _as_it_stood(self, task: Task) -> ScheduleHistory:
        if task.id not in self._histories:
            self._histories[task.id] = history_of(self._reader, task)
        return self._histories[task.id]

    def _planned_by(self, task: Task, history: ScheduleHistory) -> Timetable:
        if len(task.schedules) == 1 and not history.has_changed:
            return history.current
        return planned_timetable(self._reader, task, self._run)


def deciding(statuses: Iterable[Status], asker: Kind) -> Status | None:
    """Of a tick's instances, oldest first, the newest whose outcome counts for the asker."""
    found = None
    for each in statuses:
        # Other backfills count for a backfill, unless they ended without starting.
        is_fellow = asker == "backfill" and (each.attempt or each.outcome != "failed")
        if each.outcome != "skipped" and (each.counts_for_schedule or is_fellow):
            found = each
    return found

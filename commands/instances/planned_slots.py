"""A backfill expects its own tasks' ticks by the schedules that it was planned with."""

from commands.instances.slots import Slots
from commands.instances.versions import planned_timetable
from domain.instances.standings import as_backfilled
from domain.schedules.history import ScheduleHistory
from domain.schedules.timetable import Timetable
from domain.tasks.task import Task


class PlannedSlots(Slots):
    def history(self, task: Task) -> ScheduleHistory:
        history, backfill = self._as_it_stood(task), self._run.backfill
        if backfill is None or task.id not in self._run.members:
            return history
        planned_by = self._planned_by(task, history)
        if planned_by is history.current and not history.has_changed:
            return history
        return as_backfilled(history, planned_by, backfill.first, backfill.last)

    def _planned_by(self, task: Task, history: ScheduleHistory) -> Timetable:
        if len(task.schedules) == 1 and not history.has_changed:
            return history.current
        return planned_timetable(self._reader, task, self._run)

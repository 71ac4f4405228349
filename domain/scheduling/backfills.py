"""What a backfill makes, and by which schedule it expects its ticks."""

from collections.abc import Sequence
from datetime import UTC, date, datetime
from typing import NamedTuple

from domain.instances.cursors import FOR_EVER, INSTANT
from domain.runs.run import RunCreated
from domain.schedules.history import ScheduleHistory
from domain.schedules.timetable import Timetable
from domain.tasks.task import Task


class Planned(NamedTuple):
    task: Task
    tick: datetime


class Plan(NamedTuple):
    event: RunCreated
    instances: list[Planned]
    notes: list[str]
    tasks: Sequence[Task]
    """As they were when it was worked out."""


def as_backfilled(
    history: ScheduleHistory, planned_by: Timetable, first: date, last: date
) -> ScheduleHistory:
    """On its dates a backfill makes ticks by the schedule that it was planned with."""
    start = planned_by.whole_day(first).start - INSTANT
    end = planned_by.whole_day(last).end - INSTANT
    before = history.during(datetime.min.replace(tzinfo=UTC), start)
    return ScheduleHistory(
        [
            *((era.after, era.timetable) for era in before),
            (start, planned_by),
            *((max(era.after, end), era.timetable) for era in history.during(end, FOR_EVER)),
        ]
    )

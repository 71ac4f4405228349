"""Which of a tick's instances speaks for it, and by which schedule a backfill expects its ticks."""

from collections.abc import Iterable
from datetime import UTC, date, datetime

from domain.instances.cursors import FOR_EVER, INSTANT
from domain.instances.events import Kind
from domain.instances.instance import Standing
from domain.schedules.history import ScheduleHistory
from domain.schedules.timetable import Timetable


def deciding(standings: Iterable[Standing], asker: Kind) -> Standing | None:
    """The newest that counts, of a slot's instances in the order that they were made."""
    found = None
    for each in standings:
        # Other backfills count for a backfill, unless they ended without starting.
        is_fellow = asker == "backfill" and (each.attempt or each.outcome != "failed")
        if each.outcome != "skipped" and (each.counts_for_schedule or is_fellow):
            found = each
    return found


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

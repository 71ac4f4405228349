"""Which version an instance runs, and which schedule a task had at each time."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import lru_cache, partial

import orjson

from domain.access.authorization import project_of
from domain.children.versions import version_at
from domain.instances.instance import Instance
from domain.kernel.remembering import remembered
from domain.kernel.stored import load
from domain.projects.calendars import NamedCalendar
from domain.reader import Reader
from domain.resources.lookup import blob
from domain.runs.run import Run
from domain.schedules.definition import Schedule
from domain.schedules.history import ScheduleHistory
from domain.schedules.timetable import Timetable, timetable, unscheduled
from domain.tasks.task import Era, Task
from domain.tasks.versions import Submission


@lru_cache(maxsize=16)
def _parse_draft(content: bytes) -> Submission:
    return load(Submission, orjson.loads(content))


def version_of(reader: Reader, instance: Instance) -> Submission:
    if instance.draft_digest:
        version = _parse_draft(blob(reader, instance.draft_digest))
    else:
        version = submitted_version(reader, reader.load(Task, instance.task_id), instance.version)
    return version_at(version, instance.descent.steps) if instance.descent else version


def version_above(reader: Reader, child: Instance) -> Submission:
    """Its parent's definition, in the child's own version."""
    return version_of(
        reader, reader.load(Instance, str(child.parent)).replace(version=child.version)
    )


def submitted_version(reader: Reader, task: Task, version: str) -> Submission:
    if task.live and task.live.version == version:
        return task.live
    then = reader.at_version(task, version)
    assert then and then.submitted
    return then.submitted


def timetable_of(reader: Reader, project: str, schedule: Schedule | None) -> Timetable:
    """With the calendar as it is now. A task with no schedule is daily in the project's zone."""
    zone = (schedule and schedule.timezone) or project_of(reader, project).timezone
    if schedule is None:
        return unscheduled(zone)
    calendar = _calendar(reader, project, schedule)
    return timetable(schedule, zone, calendar.dates if calendar else None)


def history_of(reader: Reader, task: Task) -> ScheduleHistory:
    """For a task that ticks. An edit of its calendar begins an era too."""
    return _history_without_calendars(task.eras) or _history(
        task.eras, partial(_calendar, reader, task.project)
    )


@remembered
def _history_without_calendars(eras: Sequence[Era]) -> ScheduleHistory | None:
    return None if any(era.schedule.calendar for era in eras) else _history(eras, lambda _: None)


def _history(
    eras: Sequence[Era], calendar_of: Callable[[Schedule], NamedCalendar | None]
) -> ScheduleHistory:
    starts: list[tuple[datetime, Timetable]] = []
    for era, following in zip(eras, (*eras[1:], None), strict=True):
        zone = str(era.schedule.timezone)
        if (calendar := calendar_of(era.schedule)) is None:
            starts.append((era.since, timetable(era.schedule, zone)))
            continue
        edits = (at for at, _ in calendar.revisions if era.since < at)
        for since in (era.since, *(at for at in edits if not following or at < following.since)):
            starts.append((since, timetable(era.schedule, zone, calendar.dates_at(since))))
    return ScheduleHistory(starts)


def planned_timetable(reader: Reader, task: Task, run: Run) -> Timetable:
    """The task's schedule and calendar as they were in production when the run was made."""
    made = run.created_position
    live = [each for each in task.schedules if made is None or each.position < made]
    schedule = live[-1].schedule
    calendar = _calendar(reader, task.project, schedule)
    dates = calendar.dates_at(run.created_at) if calendar else None
    return timetable(schedule, str(schedule.timezone), dates)


def _calendar(reader: Reader, project: str, schedule: Schedule) -> NamedCalendar | None:
    name = schedule.calendar
    return reader.get(NamedCalendar, NamedCalendar.id_of(project, name)) if name else None

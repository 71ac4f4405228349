"""What a new version, calendar or project setting does to a task's ticks."""

from datetime import datetime, timedelta

from commands.instances.waking import review_waits_around, take_production_version, unstarted
from commands.work import Work, policy
from domain.access.authorization import project_of
from domain.instances import decisions
from domain.instances.cursors import (
    CURSORS,
    INSTANT,
    Cursor,
    CursorMove,
    NextTick,
    tick_after,
    tick_before,
)
from domain.instances.instance import STATUSES, UNSTARTED, Instance, tick_key
from domain.kernel.aggregates import Change
from domain.projects.calendars import CalendarSet, NamedCalendar
from domain.projects.project import Project, ProjectConfigured
from domain.reader import Reader
from domain.schedules.history import ScheduleHistory
from domain.scheduling.versions import history_of, timetable_of
from domain.tasks.events import TaskRescheduled
from domain.tasks.task import TASKS_IN, USES, Task
from domain.tasks.versions import Submission

FURTHEST_AHEAD = timedelta(days=3)  # beyond any instance that is made a day ahead


def move_to_new_schedule(
    work: Work, project: Project, task: Task, version: Submission, regenerating: bool
) -> tuple[datetime, CursorMove | None]:
    """When a version's schedule takes over, and where that leaves the task's cursor."""
    if (schedule := version.inherited.schedule) is None:
        return work.now, stop_ticking(work, task)
    cursor = work.find(CURSORS, task.id)
    if cursor and task.eras[-1].schedule == schedule and not regenerating:
        return max(work.now, task.eras[-1].since), None
    if cursor and cursor.next.tick <= work.now:
        return work.now, None  # overdue ticks come first, by the schedule that they fell under
    ticks = ScheduleHistory.always(timetable_of(work, project.name, schedule))
    if regenerating:
        takes_over, tick = work.now, _first_unmade(work, task, ticks)
    else:
        takes_over = _end_of_what_is_made(work, task, cursor)
        tick = tick_after(ticks, takes_over)
    return takes_over, CursorMove.of(cursor, NextTick.of(tick, project))


def stop_ticking(work: Work, task: Task) -> CursorMove | None:
    return CursorMove.of(work.find(CURSORS, task.id), None)


def regenerate(work: Work, task: Task, take_new_version: bool = True) -> None:
    """Bring the instances that were made ahead, and are not yet due, in line with production."""
    assert task.live
    history = history_of(work, task) if task.eras else None
    for instance in _made_ahead(work, task):
        at = instance.scheduled_at
        if history is None or tick_after(history, at - INSTANT) != at:
            work.record(instance, decisions.skip(instance, "The schedule no longer has this tick."))
        elif take_new_version and instance.version != task.live.version:
            take_production_version(work, instance, task)


@policy(CalendarSet)
def follow_the_calendar(work: Work, change: Change[NamedCalendar]) -> None:
    calendar = change.after
    ids = list(work.scan(USES, (calendar.project, "calendar", calendar.name)))
    for index in (CURSORS, UNSTARTED):
        work.prefetch(index, ids)
    for task in work.load_all(Task, ids):
        cursor = work.find(CURSORS, task.id)
        if cursor is None or cursor.next.tick > work.now:
            _reschedule(work, task, cursor, _first_unmade(work, task, history_of(work, task)))
        regenerate(work, task, take_new_version=False)
        review_waits_around(work, task)


@policy(ProjectConfigured)
def follow_the_generation_setting(work: Work, change: Change[Project]) -> None:
    before, after = change.before, change.after
    assert before
    if (before.generation, before.timezone) != (after.generation, after.timezone):
        ids = list(work.scan(TASKS_IN, after.name))
        work.prefetch(CURSORS, ids)
        cursors = {id: cursor for id in ids if (cursor := work.find(CURSORS, id))}
        for task in work.load_all(Task, cursors):
            _reschedule(work, task, cursors[task.id], cursors[task.id].next.tick)


def _reschedule(work: Work, task: Task, cursor: Cursor | None, tick: datetime | None) -> None:
    if move := CursorMove.of(cursor, NextTick.of(tick, project_of(work, task.project))):
        work.record(task, [TaskRescheduled(task=task.name, cursor=move)])


def _made_ahead(reader: Reader, task: Task) -> list[Instance]:
    scheduled = (each for each in unstarted(reader, task) if each.kind == "scheduled")
    return [each for each in scheduled if each.scheduled_at > reader.now]


def _first_unmade(reader: Reader, task: Task, history: ScheduleHistory) -> datetime | None:
    made = {instance.scheduled_at for instance in _made_ahead(reader, task)}
    tick = tick_after(history, reader.now)
    while tick and tick in made:
        tick = tick_after(history, tick)
    return tick


def _end_of_what_is_made(reader: Reader, task: Task, cursor: Cursor | None) -> datetime:
    """Instances that were made ahead stand, to the end of the last one's period. So no period
    is run twice or left out, whatever the task's zone.
    """
    if not task.eras:
        return reader.now
    history = history_of(reader, task)
    last = tick_before(history, cursor.next.tick if cursor else reader.now + FURTHEST_AHEAD)
    if last and last > reader.now and reader.find(STATUSES, tick_key(task.id, last)):
        return history.at(last).period(last).end - INSTANT
    return reader.now

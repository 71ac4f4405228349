"""Turning the passing of time into instances: exactly one for each tick of each task."""

from datetime import UTC, datetime, time, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from commands.access.authorization import project_of
from commands.instances.making import hold_on, make_instance
from commands.instances.needs import wait_of
from commands.instances.versions import history_of, timetable_of
from commands.instances.waking import place_again, unstarted
from commands.work import Work, policy
from domain.instances import decisions
from domain.instances.cursors import CURSORS, DUE, Cursor, CursorMove, NextTick, tick_after
from domain.instances.events import InstanceRegenerated, InstanceRerun
from domain.instances.instance import ALARMS, SLOTS, WAITERS, Instance, tick_slot
from domain.kernel.aggregates import Change
from domain.kernel.indexes import instant_key
from domain.projects.calendars import CalendarSet, NamedCalendar
from domain.projects.project import Project, ProjectConfigured
from domain.runs.run import SCHEDULED_RUNS, Run, RunCreated
from domain.schedules.history import ScheduleHistory
from domain.tasks.events import TaskRescheduled, TicksSkipped
from domain.tasks.task import TASKS_IN, USES, Task
from domain.tasks.versions import Submission
from domain.workflows.workflow import Workflow

SLICE = 400  # instances a command, so that other commands never wait long
MOST_SKIPPED_AN_EVENT = 5000
LATE_AFTER = timedelta(seconds=60)  # for `catch_up: none`


def advance_clock(work: Work) -> datetime | None:
    """Do one slice of what is due, and say when more will be."""
    now, budget = instant_key(work.now), SLICE
    while due := list(islice(takewhile(lambda c: c.due <= now, work.scan(DUE)), budget)):
        budget -= len(due)
        tasks = work.load_all(Task, (cursor.task_id for cursor in due))
        for index in (SLOTS, WAITERS):
            work.prefetch(index, ((cursor.task_id, cursor.tick) for cursor in due))
        work.prefetch(
            SCHEDULED_RUNS, ((_group(t), c.tick) for t, c in zip(tasks, due, strict=True))
        )
        for task, cursor in zip(tasks, due, strict=True):
            _use_tick(work, task, cursor)
    alarms = islice(takewhile(lambda alarm: alarm.at <= now, work.scan(ALARMS)), SLICE)
    for instance in work.load_all(Instance, [alarm.instance for alarm in alarms]):
        place_again(work, instance.id)
    work.settle()
    cursor_ahead, alarm_ahead = work.find(DUE), work.find(ALARMS)
    times = [*filter(None, (cursor_ahead and cursor_ahead.due, alarm_ahead and alarm_ahead.at))]
    return datetime.fromisoformat(min(times)) if times else None


def _use_tick(work: Work, task: Task, cursor: Cursor) -> None:
    was, project = cursor.next, project_of(work, task.project)
    history = history_of(work, task)

    def move_past(tick: datetime, made: bool) -> CursorMove:
        following = NextTick.of(tick_after(history, tick), project)
        return CursorMove(was=was, now=following, last_made=tick if made else cursor.last)

    if missed := _missed_ticks(work, task, history, was.tick):
        skipped = TicksSkipped(
            task=task.name,
            first=missed[0],
            last=missed[-1],
            count=len(missed),
            cursor=move_past(missed[-1], made=False),
        )
        work.record(task, [skipped])
    elif existing := _scheduled_instance(work, task, was.tick):  # regeneration came by again
        work.record(task, [TaskRescheduled(task=task.name, cursor=move_past(was.tick, made=True))])
        _revive(work, task, existing)
    else:
        run = _run_at(work, task, was.tick)
        previous, move = cursor.last, move_past(was.tick, made=True)
        make_instance(work, run, task, was.tick, previous_tick=previous, cursor=move)


def _missed_ticks(
    work: Work, task: Task, history: ScheduleHistory, first: datetime
) -> list[datetime]:
    """The ticks from `first` on that the task's `catch_up` gives up."""
    assert task.live
    catch_up = task.live.definition.catch_up
    missed: list[datetime] = []
    tick: datetime | None = first
    while catch_up != "all" and tick and len(missed) < MOST_SKIPPED_AN_EVENT:
        following = tick_after(history, tick)
        overtaken = following is not None and following <= work.now
        if not overtaken and (catch_up == "latest" or work.now - tick <= LATE_AFTER):
            break
        missed.append(tick)
        tick = following
    return missed


def _group(task: Task) -> str:
    return task.live_workflow_id or task.id


def _run_at(work: Work, task: Task, tick: datetime) -> Run:
    workflow = work.get(Workflow, _group(task))
    if workflow and (id := work.find(SCHEDULED_RUNS, tick_slot(workflow.id, tick))):
        return work.load(Run, id)
    event = RunCreated(
        kind="scheduled",
        scheduled_at=tick,
        workflow=workflow.name if workflow else None,
        workflow_id=workflow.id if workflow else None,
    )
    return work.create(Run, work.new_id(Run), event, task.project)


def _scheduled_instance(work: Work, task: Task, tick: datetime) -> Instance | None:
    standings = work.scan(SLOTS, tick_slot(task.id, tick))
    return next((work.load(Instance, s.instance) for s in standings if s.kind == "scheduled"), None)


def _revive(work: Work, task: Task, instance: Instance) -> None:
    if instance.state == "skipped" and task.live:
        version, hold = task.live.version, hold_on(work, task)
        wait = wait_of(work, instance.replace(version=version))
        event = InstanceRerun(**instance.about, version=version, waits_for=wait, hold=hold)
        work.record(instance, [event])


def move_to_new_schedule(
    work: Work, project: Project, task: Task, version: Submission, regenerating: bool
) -> tuple[datetime, CursorMove | None]:
    """When a version's schedule takes over, and where that leaves the task's cursor."""
    if (schedule := version.inherited.schedule) is None:
        return work.now, stop_ticking(work, task)
    cursor, takes_over = work.find(CURSORS, task.id), work.now
    if cursor and cursor.next.tick <= work.now:
        return takes_over, None  # overdue ticks come first, by the schedule that they fell under
    last = cursor.last if cursor else None
    if last and last > work.now and not regenerating:  # made a day ahead: that day stands
        zone = ZoneInfo(project.timezone)
        midnight = datetime.combine(last.astimezone(zone).date() + timedelta(days=1), time(), zone)
        takes_over = midnight.astimezone(UTC) - timedelta(microseconds=1)
    tick = timetable_of(work, project.name, schedule).next_after(takes_over)
    return takes_over, _move(cursor, NextTick.of(tick, project), last_made_by=takes_over)


def stop_ticking(work: Work, task: Task) -> CursorMove | None:
    cursor = work.find(CURSORS, task.id)
    return CursorMove(was=cursor.next) if cursor else None


def _move(cursor: Cursor | None, to: NextTick | None, last_made_by: datetime) -> CursorMove | None:
    was, last = (cursor.next, cursor.last) if cursor else (None, None)
    if was == to:
        return None
    return CursorMove(was=was, now=to, last_made=last if last and last <= last_made_by else None)


def regenerate(work: Work, task: Task, take_new_version: bool = True) -> None:
    """Bring the instances that were made ahead, and are not yet due, in line with production."""
    assert task.live
    history = history_of(work, task) if task.eras else None
    for instance in unstarted(work, task):
        at = instance.scheduled_at
        if instance.kind != "scheduled" or at <= work.now:
            continue
        if history is None or tick_after(history, at - timedelta(microseconds=1)) != at:
            work.record(instance, decisions.skip(instance, "The schedule no longer has this tick."))
        elif take_new_version and instance.version != task.live.version:
            new = {"version": task.live.version, "priority": task.live.definition.priority}
            work.record(instance, [InstanceRegenerated(**instance.about, **new)])


@policy(CalendarSet)
def follow_the_calendar(work: Work, change: Change[NamedCalendar]) -> None:
    calendar = change.after
    for task in work.load_all(Task, work.scan(USES, (calendar.project, "calendar", calendar.name))):
        cursor = work.find(CURSORS, task.id)
        if cursor is None or cursor.next.tick > work.now:
            _reschedule(work, task, cursor, tick_after(history_of(work, task), work.now))
        regenerate(work, task, take_new_version=False)


@policy(ProjectConfigured)
def follow_the_generation_setting(work: Work, change: Change[Project]) -> None:
    assert change.before
    if change.before.generation != change.after.generation:
        ids = list(work.scan(TASKS_IN, change.after.name))
        work.prefetch(CURSORS, ids)
        for cursor in filter(None, [work.find(CURSORS, id) for id in ids]):
            _reschedule(work, work.load(Task, cursor.task_id), cursor, cursor.next.tick)


def _reschedule(work: Work, task: Task, cursor: Cursor | None, tick: datetime | None) -> None:
    to = NextTick.of(tick, project_of(work, task.project))
    if move := _move(cursor, to, last_made_by=tick or work.now):
        work.record(task, [TaskRescheduled(task=task.name, cursor=move)])

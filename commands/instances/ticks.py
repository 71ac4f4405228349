"""Turning the passing of time into instances: exactly one for each tick of each task."""

from datetime import datetime
from itertools import islice, takewhile

from commands.instances.faults import (
    STEPS_A_TURN,
    as_one,
    if_possible,
    log_as_one_tasks_fault,
    raise_if_the_databases,
    reason_for,
)
from commands.instances.making import UNPLACEABLE, fail_for_a_fault, make_instance
from commands.instances.placing import wait_of
from commands.instances.rescheduling import stop_ticking
from commands.instances.waking import place_again
from commands.instances.warming import warm_instances, warm_ticks
from commands.work import Work
from domain.access.authorization import project_of
from domain.installation.installation import is_paused
from domain.instances.cursors import DUE, Cursor, CursorMove, NextTick, missed_ticks, tick_after
from domain.instances.events import InstanceRerun
from domain.instances.instance import ALARMS, STATUSES, Instance, tick_key
from domain.kernel.indexes import instant_key
from domain.runs.run import SCHEDULED_RUNS, Run, RunCreated
from domain.scheduling.versions import history_of
from domain.tasks.events import TaskRescheduled, TicksSkipped
from domain.tasks.lookup import hold_on
from domain.tasks.task import Task
from domain.workflows.workflow import Workflow

SLICE = 400  # instances a command, so that other commands never wait long
SKIPS_AN_INSTANCE = 20  # skipping this many ticks takes about as long as making one
STOPPED = "Its schedule could not be followed. Take the task offline, and submit it, to resume."


def advance_clock(work: Work) -> datetime | None:
    """Do one slice of what is due, and say when more will be."""
    if is_paused(work):
        return None
    try:
        with as_one(work):
            _use_ticks(work)
    except Exception as error:  # one task's fault must not stop the clock for the rest
        raise_if_the_databases(error)
        for each in _due(work, SLICE):
            _use_tick_alone(work, each)
    _ring_alarms(work)
    cursor, alarm = work.find(DUE), work.find(ALARMS)
    times = [*filter(None, (cursor and cursor.due, alarm and alarm.at))]
    return datetime.fromisoformat(min(times)) if times else None


def _due(work: Work, most: int) -> list[Cursor]:
    now = instant_key(work.now)
    return list(islice(takewhile(lambda cursor: cursor.due <= now, work.scan(DUE)), most))


def _use_ticks(work: Work) -> None:
    budget = SLICE
    while due := _due(work, budget):
        for task, cursor in warm_ticks(work, due):
            budget -= 1 + _use_tick(work, task, cursor) // SKIPS_AN_INSTANCE
            if budget <= 0 or work.spent > STEPS_A_TURN:
                return


def _use_tick_alone(work: Work, cursor: Cursor) -> None:
    task = work.load(Task, cursor.task_id)
    try:
        with as_one(work):
            _use_tick(work, task, cursor)
    except Exception as error:
        message = f"The schedule of {task.address} cannot be followed, and stops here."
        log_as_one_tasks_fault(error, message)
        stop = TaskRescheduled(task=task.name, cursor=stop_ticking(work, task))
        with as_one(work):
            work.record(task, [stop])
        with if_possible(), as_one(work):  # making an instance may be what failed
            tick = cursor.next.tick
            instance = make_instance(work, _run_at(work, task, tick), task, tick)
            fail_for_a_fault(work, instance, STOPPED)


def _use_tick(work: Work, task: Task, cursor: Cursor) -> int:
    """Move the cursor on, and say how many ticks it skipped."""
    assert task.live
    was, project, history = cursor.next, project_of(work, task.project), history_of(work, task)
    giving_up = missed_ticks(task.live.definition.catch_up, history, was.tick, work.now)
    missed = list(islice(giving_up, SLICE * SKIPS_AN_INSTANCE))
    last = missed[-1] if missed else was.tick
    move = CursorMove(was=was, now=NextTick.of(tick_after(history, last), project))
    if missed:
        move = move.replace(skipped_to=last)
        span = {"first": was.tick, "last": last, "count": len(missed)}
        work.record(task, [TicksSkipped(task=task.name, cursor=move, **span)])
    elif existing := _scheduled_instance(work, task, was.tick):  # the cursor was set back
        work.record(task, [TaskRescheduled(task=task.name, cursor=move)])
        _revive(work, task, existing)
    else:
        make_instance(work, _run_at(work, task, was.tick), task, was.tick, cursor=move)
    return len(missed)


def _ring_alarms(work: Work) -> None:
    now = instant_key(work.now)
    alarms = islice(takewhile(lambda alarm: alarm.at <= now, work.scan(ALARMS)), SLICE)
    instances = work.load_all(Instance, [alarm.instance for alarm in alarms])
    if not instances:
        return
    with if_possible():  # a fault shows again below, for its own instance
        warm_instances(work, instances)
    try:
        with as_one(work):
            for instance in instances:
                place_again(work, instance.id)
                if work.spent > STEPS_A_TURN:
                    break
    except Exception as error:
        raise_if_the_databases(error)
        for instance in instances:
            _ring_alone(work, instance)


def _ring_alone(work: Work, instance: Instance) -> None:
    try:
        with as_one(work):
            place_again(work, instance.id)
    except Exception as error:
        log_as_one_tasks_fault(error, f"The alarm of {instance.id} of {instance.task} failed.")
        with as_one(work):
            fail_for_a_fault(work, work.load(Instance, instance.id), reason_for(error, UNPLACEABLE))


def _run_at(work: Work, task: Task, tick: datetime) -> Run:
    workflow = work.load(Workflow, task.live_workflow_id) if task.live_workflow_id else None
    if workflow and (id := work.find(SCHEDULED_RUNS, tick_key(workflow.id, tick))):
        return work.load(Run, id)
    event = RunCreated(
        kind="scheduled",
        scheduled_at=tick,
        workflow=workflow.name if workflow else None,
        workflow_id=workflow.id if workflow else None,
    )
    return work.create(Run, work.new_id(Run), event, task.project)


def _scheduled_instance(work: Work, task: Task, tick: datetime) -> Instance | None:
    statuses = work.scan(STATUSES, tick_key(task.id, tick))
    return next((work.load(Instance, s.instance) for s in statuses if s.kind == "scheduled"), None)


def _revive(work: Work, task: Task, instance: Instance) -> None:
    """It was made ahead and skipped, and now its tick is back."""
    if instance.state == "skipped" and task.live:
        new = task.live.queueing
        wait, hold = wait_of(work, instance.replace(**new)), hold_on(work, task)
        work.record(instance, [InstanceRerun(**instance.about, **new, waits_for=wait, hold=hold)])

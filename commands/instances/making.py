"""Making an instance. Its first event says what it waits for."""

from datetime import datetime
from typing import Any

from commands.instances.faults import log_as_one_tasks_fault, reason_for
from commands.instances.placing import wait_of
from commands.resources.files import store_blob
from commands.work import Work, policy
from domain.instances.events import (
    InstanceBlocked,
    InstanceCreated,
    InstanceFailed,
    InstanceRerun,
    InstanceUnfrozen,
)
from domain.instances.instance import ENDED, Instance
from domain.kernel.aggregates import Change
from domain.runs.run import Run
from domain.schedules.windows import TOO_WIDE
from domain.tasks.lookup import hold_on
from domain.tasks.task import Task
from domain.tasks.versions import Submission

UNPLACEABLE = "The scheduler could not work out what it waits for. The server's log says why."


def make_instance(work: Work, run: Run, task: Task, at: datetime, **details: Any) -> Instance:
    """An instance of a task's production version."""
    assert task.live
    event = InstanceCreated(
        task=task.name,
        task_id=task.id,
        kind=run.kind,
        run=run.id,
        scheduled_at=at,
        hold=hold_on(work, task),
        **task.live.queueing,
        **details,
    )
    return create_placed(work, run.project, event)


def make_draft_instance(
    work: Work, run: Run, task_id: str, name: str, draft: Submission, at: datetime
) -> Instance:
    """An instance of a debug run, which carries its own definition."""
    event = InstanceCreated(
        task=name,
        task_id=task_id,
        kind="debug",
        run=run.id,
        scheduled_at=at,
        **draft.queueing | {"version": draft.saved_as},
        draft_digest=store_blob(work, draft.model_dump_json().encode()),
    )
    return create_placed(work, run.project, event)


def create_placed(work: Work, project: str, event: InstanceCreated) -> Instance:
    """The event says what it waits for, so that it is never queued by mistake."""
    id = work.new_id(Instance)
    try:
        wait = None if event.hold else wait_of(work, Instance.of(id, project, event, work.now, 0))
    except Exception as error:  # one task's fault must not hold up those that are made with it
        log_as_one_tasks_fault(error, f"The instance {id} of {event.task} cannot be placed.")
        unplaced = work.create(Instance, id, event, project)
        return fail_for_a_fault(work, unplaced, reason_for(error, UNPLACEABLE))
    return work.create(Instance, id, event.replace(waits_for=wait) if wait else event, project)


def fail_for_a_fault(work: Work, instance: Instance, message: str) -> Instance:
    """Fail it, so that the fault shows, alerts its owners and can be cleared by a rerun."""
    if instance.state in ENDED:
        return instance
    failed = InstanceFailed(
        **instance.about, failure="not_started", message=message, will_retry=False
    )
    return work.record(instance, [failed])


@policy(InstanceCreated, InstanceBlocked, InstanceRerun, InstanceUnfrozen)
def fail_if_too_wide(work: Work, change: Change[Instance]) -> None:
    """Submit refuses such windows, but an upstream can grow, or tick more often, afterwards."""
    if change.after.waiting_for == "window_too_wide":
        instance = work.load(Instance, change.after.id)
        if instance.waiting_for == "window_too_wide":
            fail_for_a_fault(work, instance, TOO_WIDE)

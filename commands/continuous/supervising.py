"""Keeping one instance of each continuous task running, in its production version.

Every change that matters ends in `supervise`, which compares what is with what should be. The
instance is the same from going live to going offline: each restart is another attempt of it.
"""

from typing import Any

from commands.instances.making import create_placed, make_instance
from commands.instances.placing import wait_of
from commands.instances.waking import take_production_version
from commands.work import Work, policy
from domain.continuous import supervisor as s
from domain.continuous.supervisor import Held, Supervisor, latest_chore, supervisor_of
from domain.instances import decisions
from domain.instances import events as e
from domain.instances.instance import ENDED, Instance
from domain.kernel.aggregates import Change
from domain.kernel.errors import Conflict
from domain.projects.project import Project, ProjectFrozen
from domain.reader import Reader
from domain.runs.run import Run, RunCancelRequested, RunCreated
from domain.scheduling.versions import submitted_version, version_of
from domain.submission.task_types import engines_of
from domain.task_types.base import Mirror
from domain.tasks.events import TaskDetached, TaskFrozen, TaskReleased, TaskTakenOffline
from domain.tasks.lookup import hold_on, workflow_of
from domain.tasks.task import Task
from domain.tasks.versions import Submission
from domain.workflows.workflow import Workflow, WorkflowFrozen

CHORES_PRIORITY = 1000  # a person is waiting, or a disk is filling


@policy(TaskReleased, TaskTakenOffline, TaskDetached, TaskFrozen)
def supervise_the_task(work: Work, change: Change[Task]) -> None:
    task, was_continuous = change.after, change.before and change.before.is_continuous
    if not (task.is_continuous or was_continuous):
        return
    supervisor = supervisor_of(work, task.id)
    # It is back before its slot was dropped, perhaps in the same version.
    if task.live and supervisor and not (was_continuous or supervisor.ended):
        _assign(work, task, task.live, work.load(Instance, supervisor.instance))
    work.afterwards(supervise, task.id)


@policy(WorkflowFrozen, ProjectFrozen)
def supervise_all_under_it(work: Work, change: Change[Workflow | Project]) -> None:
    for supervisor in work.load_all(Supervisor, work.scan(s.SUPERVISORS)):
        if supervisor.project == change.after.scope:
            work.afterwards(supervise, supervisor.task_id)


@policy(e.InstanceSucceeded, e.InstanceFailed, e.InstanceKilled, e.InstanceRerun)
def supervise_its_task(work: Work, change: Change[Instance]) -> None:
    event = change.fact.event
    # One that the server cannot even start would fail again at once, and so halts.
    is_faulty = isinstance(event, e.InstanceFailed) and event.attempt is None
    if (change.after.kind == "continuous" and not is_faulty) or change.after.chore == "drop":
        work.afterwards(supervise, change.after.task_id)


def supervise(work: Work, task_id: str) -> None:
    task, supervisor = work.load(Task, task_id), supervisor_of(work, task_id)
    live = task.live if task.is_continuous else None
    if supervisor is None or supervisor.ended:
        if live:
            _begin(work, task, live)
        return
    instance = work.load(Instance, supervisor.instance)
    if live and live.version != supervisor.version:
        supervisor = _assign(work, task, live, instance)
    is_outdated = instance.attempts <= supervisor.outdated
    if instance.state == "running":
        if not live or is_outdated or hold_on(work, task):
            work.record(instance, decisions.kill(instance))
        return
    wanted = _held_by(work, task, live) if live else None
    if supervisor.held and not _is_kept(supervisor.held, wanted):
        supervisor = queue_chore(work, task, "drop", supervisor.held.version)
    if not live:
        _end(work, task, supervisor, instance)
    elif instance.state not in ENDED:
        if instance.version != live.version:
            take_production_version(work, instance, task)
        if is_outdated and instance.waiting_for == "retry":  # the change may be the cure
            _restart(work, task, live, instance)
    elif instance.state != "failed" or is_outdated:  # or else it has halted
        _restart(work, task, live, instance)


def _begin(work: Work, task: Task, live: Submission) -> None:
    run = _new_run(work, task, "continuous")
    _assign(work, task, live, make_instance(work, run, task, work.now))


def _assign(work: Work, task: Task, live: Submission, instance: Instance) -> Supervisor:
    event = s.VersionAssigned(
        task=task.name, instance=instance.id, version=live.version, outdated=instance.attempts
    )
    return work.create_or_record(Supervisor, Supervisor.id_of(task.id), event, task.project)


def _restart(work: Work, task: Task, live: Submission, instance: Instance) -> None:
    wait = wait_of(work, instance.replace(version=live.version, waits_for=None))
    again = e.InstanceRerun(
        **instance.about, **live.queueing, waits_for=wait, hold=hold_on(work, task)
    )
    work.record(instance, [again])


def _end(work: Work, task: Task, supervisor: Supervisor, instance: Instance) -> None:
    if instance.state not in ENDED:
        work.record(instance, decisions.skip(instance, "Its task is no longer continuous."))
    if (drop := latest_chore(work, supervisor, "drop")) is None or drop.state in ENDED:
        work.record(supervisor, [s.SupervisionEnded(task=task.name)])


def queue_chore(work: Work, task: Task, chore: e.Chore, version: str) -> Supervisor:
    """No freeze holds it back."""
    event = e.InstanceCreated(
        task=task.name,
        task_id=task.id,
        kind="chore",
        chore=chore,
        run=_new_run(work, task, "chore").id,
        scheduled_at=work.now,
        **submitted_version(work, task, version).queueing | {"priority": CHORES_PRIORITY},
    )
    queued = s.ChoreQueued(
        task=task.name, chore=chore, instance=create_placed(work, task.project, event).id
    )
    return work.record(work.load(Supervisor, Supervisor.id_of(task.id)), [queued])


def _new_run(work: Work, task: Task, kind: e.Kind) -> Run:
    workflow = workflow_of(work, task)
    event = RunCreated(
        kind=kind,
        workflow=workflow.name if workflow else None,
        workflow_id=workflow.id if workflow else None,
        scheduled_at=work.now,
        task_ids=(task.id,),
    )
    return work.create(Run, work.new_id(Run), event, task.project)


@policy(e.InstanceStarted)
def note_what_it_may_leave(work: Work, change: Change[Instance]) -> None:
    """Before its process starts, so that nothing is ever in a source unknown to the ledger."""
    if (instance := change.after).kind != "continuous":
        return
    task, supervisor = work.load(Task, instance.task_id), supervisor_of(work, instance.task_id)
    held = _held_by(work, task, version_of(work, instance))
    if supervisor and held and held != supervisor.held:
        work.record(supervisor, [s.LeftoversNoted(task=task.name, held=held)])


def _held_by(reader: Reader, task: Task, version: Submission) -> Held | None:
    if not isinstance(settings := version.definition.settings, Mirror):
        return None
    found = settings.leftovers(task.id, engines_of(reader, task.project, version.definition))
    return Held(version=version.version, **found._asdict()) if found else None


def _is_kept(held: Held, wanted: Held | None) -> bool:
    return wanted is not None and (wanted.source, wanted.sql) == (held.source, held.sql)


@policy(e.InstanceSucceeded, e.InstanceKilled, e.InstanceRerun, RunCancelRequested)
def refuse_what_supervision_would_undo(work: Work, change: Change[Any]) -> None:
    subject, event = change.after, change.fact.event
    if subject.kind == "chore" and isinstance(event, e.InstanceRerun):
        # A drop that was repeated later could take the slot from under a running mirror.
        raise Conflict(f"{subject.id} is a {subject.chore} of {subject.task}, which is not rerun.")
    if subject.kind != "continuous" or getattr(event, "attempt", None):
        return
    if not isinstance(event, e.InstanceRerun):
        raise Conflict(
            f"{subject.label} is continuous, and runs for as long as it is in production. "
            "To stop it, freeze the task or take it offline."
        )
    supervisor = supervisor_of(work, subject.task_id)
    if not supervisor or supervisor.ended or supervisor.instance != subject.id:
        raise Conflict(f"{subject.id} is from an earlier time that {subject.task} was continuous.")

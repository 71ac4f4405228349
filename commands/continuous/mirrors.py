"""What is asked of a mirror: by an operator, or by the server that follows its progress."""

from commands.alerts.raising import raise_once
from commands.continuous.supervising import queue_chore, supervise
from commands.instances.waking import place_again
from commands.work import Work, policy
from domain.access.actors import Permission
from domain.continuous.health import left_behind, needs_measuring, passed_by, released_by, undropped
from domain.continuous.progress import Progress
from domain.continuous.supervisor import (
    SUPERVISORS,
    ResyncRequested,
    Supervisor,
    TimePassed,
    latest_chore,
    supervisor_of,
)
from domain.instances import decisions
from domain.instances.events import InstanceFailed, InstanceKilled, InstanceSucceeded
from domain.instances.instance import ENDED, Instance
from domain.kernel.aggregates import Change
from domain.kernel.errors import Conflict
from domain.projects.credentials import Source, SourceSet
from domain.reader import Reader
from domain.runs.run import Run
from domain.task_types.base import Mirror
from domain.tasks.lookup import frozen_notes, open_task, step_to_production
from domain.tasks.task import Task


def resync(work: Work, project: str, reference: str) -> Instance:
    task, supervisor = _open_mirror(work, project, reference, Permission.OPERATE)
    attempts = work.load(Instance, supervisor.instance).attempts
    work.record(supervisor, [ResyncRequested(task=task.name, outdated=attempts)])
    supervise(work, task.id)
    work.notes += frozen_notes(work, [task])
    return work.load(Instance, supervisor.instance)


def compare(work: Work, project: str, reference: str) -> Run:
    task, supervisor = _open_mirror(work, project, reference, Permission.RUN)
    chore = latest_chore(work, queue_chore(work, task, "compare", supervisor.version), "compare")
    assert chore
    return work.load(Run, chore.run)


def _open_mirror(
    reader: Reader, project: str, reference: str, permission: Permission
) -> tuple[Task, Supervisor]:
    task = open_task(reader, project, reference, permission)
    if not task.live:
        raise Conflict(f"{task.name} is not in production. {step_to_production(reader, [task])}.")
    if not isinstance(task.live.definition.settings, Mirror):
        raise Conflict(f"{task.name} is a {task.live.definition.type} task, and mirrors nothing.")
    return task, reader.load(Supervisor, Supervisor.id_of(task.id))


def note_passed(work: Work, seen: Supervisor, progress: Progress) -> None:
    supervisor, passed = work.load(Supervisor, seen.id), passed_by(work, progress)
    is_same = supervisor.instance == seen.instance
    if passed and is_same and (waiters := released_by(work, supervisor, progress)):
        task = work.load(Task, supervisor.task_id)
        work.record(supervisor, [TimePassed(task=task.name, passed=passed)])
        for waiter in waiters:
            work.afterwards(place_again, waiter.id)


def measure(work: Work, id: str, progress: Progress) -> None:
    supervisor = work.load(Supervisor, id)
    if supervisor.held and needs_measuring(work, supervisor, progress):
        queue_chore(work, work.load(Task, supervisor.task_id), "measure", supervisor.held.version)


@policy(InstanceSucceeded, InstanceFailed, InstanceKilled)
def alert_if_not_dropped(work: Work, change: Change[Instance]) -> None:
    """In this commit, since supervision ends with it."""
    supervisor = change.after.chore == "drop" and supervisor_of(work, change.after.task_id)
    if supervisor and (sighting := undropped(work, supervisor)):
        raise_once(work, sighting)


@policy(SourceSet)
def alert_if_its_source_moves(work: Work, change: Change[Source]) -> None:
    """It also starts again, to go on if its slot is at the new place, and to halt if not."""
    was, source = change.before, change.after
    if not was or was.location == source.location:
        return
    for supervisor in work.load_all(Supervisor, work.scan(SUPERVISORS, source.project)):
        drop = latest_chore(work, supervisor, "drop")
        undone = supervisor.dropped if drop and drop.state not in ENDED else None
        if (left := supervisor.held or undone) and left.source == source.name:
            raise_once(work, sighting := left_behind(work, supervisor, left, was))
            work.notes.append(f"{sighting.notice.title}. {sighting.notice.text}")
            if (instance := work.load(Instance, supervisor.instance)).state == "running":
                work.record(instance, decisions.kill(instance))

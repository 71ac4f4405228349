"""Making and cancelling a run's instances a slice at a time, so that other commands stay quick."""

import json
from datetime import datetime
from itertools import islice

from commands.instances.children import tend_children
from commands.instances.making import make_instance
from commands.work import Work
from domain.access.actors import Permission
from domain.access.authorization import authorize
from domain.instances import decisions
from domain.instances.instance import STATUSES, UNFINISHED, WAITERS, Instance, tick_key
from domain.kernel.errors import Conflict, NotFound
from domain.reader import Reader
from domain.runs import run as runs
from domain.runs.run import BUSY_RUNS, Run, RunCancelled, RunExtended
from domain.scheduling.backfills import Plan
from domain.tasks.task import Task

SLICE = 100


def slices_of(plan: Plan) -> list[bytes]:
    items = [(item.task.id, item.tick.isoformat()) for item in plan.instances]
    return [json.dumps(items[at : at + SLICE]).encode() for at in range(0, len(items), SLICE)]


def start(work: Work, project_name: str, plan: Plan, slices: list[bytes]) -> Run:
    project = authorize(work, project_name, Permission.OPERATE)
    for then, now in zip(plan.tasks, work.load_all(Task, plan.event.task_ids), strict=True):
        if then.schedules != now.schedules:
            raise Conflict(f"The schedule of {now.name} has just changed. Ask for it again.")
    run = work.create(Run, work.new_id(Run), plan.event, project.name)
    for number, content in enumerate(slices):
        work.attach(_slice_key(run, number * SLICE), content)
    work.notes += plan.notes
    return _make_slice(work, run)


def cancel(work: Work, project_name: str, id: str) -> Run:
    """Operators cancel any run. Developers may stop debug runs, and their own."""
    run = run_named(work, authorize(work, project_name, Permission.RUN).name, id)
    if run.kind != "debug" and run.created_by != work.actor.name:
        authorize(work, project_name, Permission.OPERATE)
    run = work.record(run, runs.cancel(run, has_unfinished=bool(work.find(UNFINISHED, run.id))))
    return _cancel_slice(work, run) if run.cancelling else run


def run_named(reader: Reader, project: str, id: str) -> Run:
    run = reader.get(Run, id)
    if run is None or run.project != project:
        raise NotFound(f"There is no run {id!r} in {project}.")
    return run


def do_next_slice(work: Work) -> bool:
    """One slice of one run, and one of a parent's children. Says whether there was any."""
    busy = work.load_all(Run, work.scan(BUSY_RUNS))
    if run := min(busy, key=lambda run: (not run.cancelling, run.made), default=None):
        (_cancel_slice if run.cancelling else _make_slice)(work, run)
    return tend_children(work) or run is not None


def _make_slice(work: Work, run: Run) -> Run:
    first, key = run.made, _slice_key(run, run.made)
    items = [(id, datetime.fromisoformat(at)) for id, at in json.loads(work.attachment(key) or b"")]
    work.attach(key, None)
    run = work.record(run, [RunExtended(**run.about, made=first + len(items))])
    for index in (STATUSES, WAITERS):
        work.prefetch(index, (tick_key(*item) for item in items))
    tasks = work.load_all(Task, (id for id, _ in items))
    for sequence, (task, (_, tick)) in enumerate(zip(tasks, items, strict=True), first):
        if task.live:
            make_instance(work, run, task, tick, sequence=sequence)
    return run


def _cancel_slice(work: Work, run: Run) -> Run:
    unfinished = (work.load(Instance, id) for id in work.scan(UNFINISHED, run.id))
    living = list(islice((each for each in unfinished if not each.kill_requested), SLICE))
    for instance in living:
        work.record(instance, decisions.kill(instance))
    if len(living) == SLICE:
        return run
    for made in range(run.made, run.made + run.unmade, SLICE):
        work.attach(_slice_key(run, made), None)
    return work.record(run, [RunCancelled(**run.about)])


def _slice_key(run: Run, first: int) -> str:
    return f"plan/{run.id}/{first}"

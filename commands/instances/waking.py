"""Policies that look again at a waiting instance when what it waits on changes."""

from collections.abc import Iterable

from commands.instances.needs import wait_of
from commands.work import Reader, Work, policy
from domain.instances import decisions
from domain.instances.events import InstanceRegenerated
from domain.instances.instance import EXPECTANT, ON_TICKS, UNSTARTED, WAITERS, Instance
from domain.kernel.aggregates import Change
from domain.tasks.events import MovesCursor, TaskReleased, TaskTakenOffline
from domain.tasks.task import DEPENDANTS, Task
from domain.workflows.workflow import Workflow, WorkflowReleased


def unstarted(reader: Reader, task: Task) -> list[Instance]:
    return reader.load_all(Instance, reader.scan(UNSTARTED, task.id))


def place_again(work: Work, instance_id: str) -> None:
    instance = work.load(Instance, instance_id)
    if instance.state == "waiting":
        work.record(instance, decisions.place(instance, wait_of(work, instance)))


def _wake(work: Work, instance_ids: Iterable[str]) -> None:
    for instance in work.load_all(Instance, instance_ids):
        work.afterwards(place_again, instance.id)


@policy(Instance)
def wake_its_dependants(work: Work, change: Change[Instance]) -> None:
    before, after = change.before, change.after
    if before is None:
        # Peers in a run wait on its slot from the start, so they need hear only of bad news.
        changed = after.kind in ON_TICKS or after.outcome != "pending"
    else:
        changed = before.outcome != after.outcome or (
            after.kind == "backfill" and before.counts_for_schedule != after.counts_for_schedule
        )
    if changed:
        _wake(work, work.scan(WAITERS, after.slot))


@policy(Task)
def wake_those_who_expect_its_ticks(work: Work, change: Change[Task]) -> None:
    if isinstance(change.fact.event, MovesCursor):
        _wake(work, work.scan(EXPECTANT, change.after.id))


@policy(WorkflowReleased)
def wake_those_who_wait_for_all_of_it(work: Work, change: Change[Workflow]) -> None:
    for task in work.load_all(Task, work.scan(DEPENDANTS, change.after.id)):
        _wake(work, work.scan(UNSTARTED, task.id))


@policy(TaskReleased)
def mend_orphaned_instances(work: Work, change: Change[Task]) -> None:
    """Their own version has an edge that leads nowhere, so they take up the one that mends it."""
    task = change.after
    if change.before and change.before.lost_upstreams and task.live:
        lost = set(change.before.lost_upstreams) - {id for _, id in task.live.upstreams()}
        for instance in unstarted(work, task) if lost else ():
            if not instance.draft_digest:
                new = {"version": task.live.version, "priority": task.live.definition.priority}
                work.record(instance, [InstanceRegenerated(**instance.about, **new)])
                work.afterwards(place_again, instance.id)


@policy(TaskTakenOffline)
def skip_its_unstarted_instances(work: Work, change: Change[Task]) -> None:
    for instance in unstarted(work, change.after):
        if instance.kind != "debug":
            work.record(instance, decisions.skip(instance, "Its task was taken offline."))

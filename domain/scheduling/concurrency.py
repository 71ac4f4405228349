"""Limits on how many instances run at once. They are checked at the moment of starting, so an
instance that waits for anything else holds no turn.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator

from domain.access.authorization import project_of
from domain.children.family import PARENTS, concurrency_key
from domain.instances.instance import RUNNING, Instance
from domain.instances.waits import Wait
from domain.projects.project import group_key
from domain.reader import Reader
from domain.runs.run import Run
from domain.scheduling.versions import version_of
from domain.tasks.task import Task

SAME_TIME = "/same_time"  # such waits are rare, and one bucket for all of them is always cached


def limits_on(reader: Reader, instance: Instance) -> Iterator[tuple[str, int]]:
    """The key of each limit that applies, and how many it lets run."""
    definition = version_of(reader, instance).definition
    if limit := 1 if definition.self_dependency == "serial" else definition.concurrency:
        yield _task_key(instance), limit
    if instance.parent:  # the other turns are its parent's
        children = reader.load(Instance, instance.parent).children
        if children and children.concurrency:
            yield concurrency_key(instance.parent), children.concurrency
    elif instance.kind == "backfill":
        backfill = reader.load(Run, instance.run).backfill
        if backfill and backfill.parallelism:
            yield f"{instance.run}/parallelism", backfill.parallelism
    group = None if definition.has_children else definition.resource_group
    if group and (slots := project_of(reader, instance.project).resource_groups.get(group)):
        yield group_slots_key(instance.project, group), slots


def permits_held_by(reader: Reader, instance: Instance) -> set[str]:
    """An instance of an older version counts against a limit that only a newer one has."""
    keys = {key for key, _ in limits_on(reader, instance)}
    if instance.kind != "debug" and not instance.parent:
        live = reader.load(Task, instance.task_id).live
        if live is None or live.version != instance.version:
            keys.add(_task_key(instance))
    return keys


def holders_of(reader: Reader, key: str, waiter: Instance) -> Iterator[Instance]:
    for other in reader.load_all(Instance, [*reader.scan(RUNNING), *reader.scan(PARENTS)]):
        is_twin = key == SAME_TIME and are_twins(other, waiter)
        if is_twin or key in permits_held_by(reader, other):
            yield other


def _task_key(instance: Instance) -> str:
    return f"{instance.task_id}/concurrency"


def are_twins(one: Instance, other: Instance) -> bool:
    return _time_key(one) == _time_key(other)


def _time_key(instance: Instance) -> Hashable:
    """A child has no twin, since its parent runs alone."""
    return instance.id if instance.parent else (instance.task_id, instance.scheduled_at.timestamp())


def group_slots_key(project: str, group: str) -> str:
    return f"{group_key(project, group)}/slots"


class Permits:
    """Who holds which turn, among the instances that are running."""

    def __init__(self, reader: Reader, running: Iterable[Instance]) -> None:
        self._reader = reader
        self._times: set[Hashable] = set()
        self._taken: Counter[str] = Counter()
        self._uncounted: list[Instance] = []  # until some instance has a limit
        for instance in (*running, *reader.load_all(Instance, reader.scan(PARENTS))):
            self.take(instance)

    def wait_for(self, instance: Instance) -> Wait | None:
        if _time_key(instance) in self._times:
            return Wait(cause="turn", on=SAME_TIME)
        for key, limit in limits_on(self._reader, instance):
            while self._uncounted:
                self._taken.update(permits_held_by(self._reader, self._uncounted.pop()))
            if self._taken[key] >= limit:
                return Wait(cause="turn", on=key)
        return None

    def take(self, instance: Instance) -> None:
        self._times.add(_time_key(instance))
        self._uncounted.append(instance)

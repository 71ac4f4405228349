"""Limits on how many instances run at once.

A limit has so many permits. They are taken at the claim, so an instance that waits for anything
else holds none. Besides, no instance runs with its twin: one of the same task for the same time.
"""

from collections.abc import Iterable, Iterator

from domain.access.authorization import project_of
from domain.children.family import concurrency_key
from domain.instances.instance import PARENTS, Attempt, Instance
from domain.instances.looks import LOOKING
from domain.instances.waits import Wait
from domain.projects.project import group_key
from domain.reader import Reader
from domain.runs.run import Run
from domain.scheduling.versions import version_of
from domain.tasks.task import Task

SAME_TIME = "/same_time"  # waits for a twin are rare, so they share one key, which stays cached


def limits_on(reader: Reader, instance: Instance) -> Iterator[tuple[str, int]]:
    """The key of each limit that applies, and its permits. A key is `scope/kind`."""
    if instance.kind == "continuous":
        return
    definition = version_of(reader, instance).definition
    # A wait or an approval puts no load on anything.
    is_idle = (instance.looks or definition.type == "approval") and not definition.has_children
    if limit := 1 if definition.self_dependency == "serial" else definition.concurrency:
        yield _task_key(instance), limit
    if instance.parent:  # its parent holds the backfill's permit for it
        children = reader.load(Instance, instance.parent).children
        if children and children.concurrency:
            yield concurrency_key(instance.parent), children.concurrency
    elif instance.kind == "backfill" and not is_idle:
        backfill = reader.load(Run, instance.run).backfill
        if backfill and backfill.parallelism:
            yield f"{instance.run}/parallelism", backfill.parallelism
    has_no_process = definition.has_children or definition.delegates or is_idle
    group = None if has_no_process else definition.resource_group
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


def group_slots_key(project: str, group: str) -> str:
    return f"{group_key(project, group)}/slots"


def _task_key(instance: Instance) -> str:
    return f"{instance.task_id}/concurrency"


class Permits:
    """Who holds which, during one claim. Only instances in a limit's scope are loaded."""

    def __init__(self, reader: Reader, processes: Iterable[Attempt]) -> None:
        self._reader = reader
        self._running = [*processes, *reader.scan(PARENTS)]
        self._twins = {each.twin_key: each.instance for each in self._running}
        self._holders: dict[str, list[Instance]] = {}

    def wait_for(self, instance: Instance) -> Wait | None:
        if self.holders(SAME_TIME, instance):
            return Wait(cause="turn", on=SAME_TIME)
        for key, limit in limits_on(self._reader, instance):
            may_be_full = instance.looks or len(self._running) >= limit
            if may_be_full and len(self.holders(key, instance)) >= limit:
                return Wait(cause="turn", on=key)
        return None

    def take(self, instance: Instance) -> None:
        self._running.append(instance.attempt)
        self._twins[instance.twin_key] = instance.id
        if self._holders:
            for key in permits_held_by(self._reader, instance) & self._holders.keys():
                self._holders[key].append(instance)

    def holders(self, key: str, waiter: Instance) -> list[Instance]:
        if key == SAME_TIME:
            twin = self._twins.get(waiter.twin_key)
            if waiter.looks and not (twin or waiter.parent):
                twin = self._reader.find(LOOKING, waiter.twin_key)
            found = [self._reader.load(Instance, twin)] if twin else []
        else:
            if key not in self._holders:
                self._holders[key] = self._find_holders(key)
            found = self._holders[key]
        # A parent can end within the claim. Nothing would wake one that then waited for it.
        load = self._reader.load
        now = (
            load(Instance, each.id) if each.children or each.delegation else each for each in found
        )
        return [each for each in now if each.state == "running"]

    def _find_holders(self, key: str) -> list[Instance]:
        scope = key.rpartition("/")[0]
        ids = (a.instance for a in self._running if scope in (a.task_id, a.within, a.group))
        in_scope = self._reader.load_all(
            Instance, sorted({*ids, *self._reader.scan(LOOKING, scope)})
        )
        return [each for each in in_scope if key in permits_held_by(self._reader, each)]

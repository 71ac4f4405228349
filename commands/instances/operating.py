"""What an operator does to instances. A selection is all or nothing."""

from collections.abc import Callable, Sequence
from typing import Literal

from commands.access.authorization import authorize, may
from commands.instances.downstream import downstream_of
from commands.instances.making import hold_on
from commands.instances.needs import wait_of
from commands.instances.versions import version_of
from commands.work import Reader, Work
from domain.access.actors import Permission
from domain.instances import decisions
from domain.instances.events import InstanceRerun
from domain.instances.instance import Instance
from domain.kernel.errors import Conflict, NotFound, Problem, refuse_any
from domain.kernel.events import Event
from domain.tasks.task import Task

MAX_SELECTION = 10_000

VersionChoice = Literal["original", "latest"] | None


def instance_named(reader: Reader, project: str, id: str) -> Instance:
    instance = reader.get(Instance, id)
    if instance is None or instance.project != project:
        raise NotFound(f"There is no instance {id!r} in {project}.")
    return instance


def kill(work: Work, project: str, ids: Sequence[str]) -> list[Instance]:
    return _on_each(work, _select(work, project, ids), decisions.kill)


def mark_succeeded(work: Work, project: str, ids: Sequence[str]) -> list[Instance]:
    return _on_each(work, _select(work, project, ids), decisions.mark_succeeded)


def freeze(work: Work, project: str, ids: Sequence[str]) -> list[Instance]:
    return _on_each(work, _select(work, project, ids), decisions.freeze)


def unfreeze(work: Work, project: str, ids: Sequence[str]) -> list[Instance]:
    selected = _select(work, project, ids)
    return _on_each(work, selected, lambda each: decisions.unfreeze(each, wait_of(work, each)))


def rerun(
    work: Work, project: str, ids: Sequence[str], version: VersionChoice, downstream: bool
) -> list[Instance]:
    selected = _select(work, project, ids)
    if downstream:
        selected += _ended_downstream(work, selected)
    # Whatever their order, none starts early: a claim checks its upstreams again.
    return _on_each(work, selected, lambda instance: _rerun(work, instance, version))


def _rerun(work: Work, instance: Instance, choice: VersionChoice) -> list[Event]:
    task = None if instance.kind == "debug" else work.load(Task, instance.task_id)
    if task and not task.live:
        raise Conflict(f"{task.name} is not in production. Submit it again to rerun {instance.id}.")
    latest = task.live.version if task and task.live else instance.version
    again = instance.replace(version=latest) if choice == "latest" else instance
    decisions.require_rerunnable(again, version_of(work, again).definition)
    if choice is None and latest != instance.version:
        raise Conflict(
            f"{instance.task} ({instance.id}) has version {instance.version}, and production "
            f"now has {latest}. Say which to rerun: version original or latest."
        )
    hold, wait = task and hold_on(work, task), wait_of(work, again)
    return [InstanceRerun(**instance.about, version=again.version, waits_for=wait, hold=hold)]


def _ended_downstream(work: Work, roots: Sequence[Instance]) -> list[Instance]:
    """Those that have not started will wait for the rerun by themselves."""
    found, seen, foreign = list(roots), {instance.id for instance in roots}, False
    for instance in found:
        for other in downstream_of(work, instance):
            if other.id in seen:
                continue
            seen.add(other.id)
            if may(work, other.project, Permission.OPERATE):
                found.append(other)
            else:
                foreign = True
        if len(found) > MAX_SELECTION:
            raise Conflict(f"More than {MAX_SELECTION:,} instances are downstream. Use a backfill.")
    if foreign:
        work.notes.append(
            "Downstream instances in projects that you do not operate were left alone."
        )
    return [each for each in found[len(roots) :] if each.state not in ("waiting", "frozen")]


def _select(work: Work, project_name: str, ids: Sequence[str]) -> list[Instance]:
    """Developers may operate debug runs."""
    project = authorize(work, project_name, Permission.RUN)
    selected = [work.get(Instance, id) for id in ids]
    if not all(each and each.project == project.name and each.kind == "debug" for each in selected):
        authorize(work, project_name, Permission.OPERATE)
    return [instance_named(work, project.name, id) for id in dict.fromkeys(ids)]


def _on_each(
    work: Work, instances: Sequence[Instance], decide: Callable[[Instance], list[Event]]
) -> list[Instance]:
    problems: list[Problem] = []
    for instance in instances:
        try:
            work.record(instance, decide(instance))
        except Conflict as refusal:
            problems += refusal.problems
    refuse_any(problems, Conflict)
    return list(instances)

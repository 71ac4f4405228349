"""Which attempts have been running for much longer than their tasks usually take."""

from collections.abc import Iterator
from datetime import timedelta

from domain.alerts.alert import Notice, cause_of
from domain.alerts.notices import Sighting, about, audience, last_alert, local_tick, log_of
from domain.alerts.rules import Rule
from domain.instances.instance import PARENTS, RUNNING, SUPERVISED, Instance
from domain.kernel.durations import format_duration
from domain.reader import Reader
from domain.scheduling.versions import version_of
from domain.tasks.lookup import parts_of
from domain.tasks.task import Task
from projections.queries.forecasts import Durations


def overruns(reader: Reader, rules: list[Rule], usual_of: Durations) -> Iterator[Sighting]:
    """`rules` are those about running long. A task that has never succeeded has no usual time."""
    attempts = (*reader.scan(RUNNING), *reader.scan(PARENTS)) if rules else ()
    ids = (each.instance for each in attempts if each.kind not in SUPERVISED)
    suspects = []
    for instance in reader.load_all(Instance, ids):
        if instance.parent or not (task := reader.get(Task, instance.task_id)):
            continue
        took = reader.now - (instance.started_at or reader.now)
        own = [r for r in rules if r.project == task.project and instance.kind in r.kinds]
        own = [r for r in own if r.covers(task) and took > r.longest(timedelta(0))]
        if own and not _waits_for_others(reader, instance):
            suspects.append((instance, task, took, own))
    task_ids = {task.id for _, task, _, _ in suspects}
    durations = usual_of(task_ids) if suspects else {}
    for instance, task, took, own in suspects:
        if (usual := durations.get(task.id)) is None:
            continue
        # Each has a limit of its own, and so an alert of its own.
        for rule in own:
            cause = cause_of("running_long", rule.id, instance.id, instance.attempts)
            if took > rule.longest(usual) and not last_alert(reader, cause):
                notice = Notice(
                    kind="running_long",
                    cause=cause,
                    title=f"{instance.task} is running long",
                    text=f"Its {instance.kind} instance for "
                    f"{local_tick(reader, task, instance.scheduled_at)} has run for "
                    f"{_rounded(took)}. It usually takes {_rounded(usual)}.",
                    rules=(rule.name,),
                    log=log_of(reader, instance, instance.attempts),
                    **about(instance),
                    **audience(reader, [task], [rule]),
                )
                yield Sighting(task.project, notice)


def _waits_for_others(reader: Reader, instance: Instance) -> bool:
    """How long a person or a file takes says nothing of the task."""
    parts = parts_of(reader, instance.project, version_of(reader, instance).definition)
    return any(part.type in ("approval", "wait") for part in parts)


def _rounded(duration: timedelta) -> str:
    return format_duration(timedelta(seconds=duration // timedelta(seconds=1)) or duration)

"""Which finished things may lose their values by age: those that nothing unfinished needs."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache

from domain.alerts.alert import Alert
from domain.instances.instance import ENDED, PARENTS, RUNNING, UNFINISHED, UNSTARTED, Instance
from domain.instances.looks import LOOKING
from domain.kernel.aggregates import Aggregate
from domain.kernel.errors import Refusal
from domain.reader import Reader
from domain.runs.run import Run
from domain.scheduling.handlers import failures_above
from domain.scheduling.triggers import awaited
from domain.scheduling.values import inputs_of
from domain.scheduling.versions import version_of
from domain.tasks.task import DEPENDANTS, USES, Task
from domain.triggers.listening import AWAITED
from domain.triggers.occurrence import Occurrence


def expired_among(
    reader: Reader, ids: Sequence[str], cutoff: datetime
) -> tuple[list[str], list[str]]:
    """Those that have expired, and those that would have but are needed.

    One that has been rerun since is in neither list. It will end again.
    """

    @cache
    def taken_by(task_id: str) -> frozenset[str]:
        return frozenset(_taken_by(reader, reader.load(Task, task_id)))

    def is_needed(state: Aggregate) -> bool:
        match state:
            case Instance():
                family = state.descent.ancestors if state.descent else ()
                if any(each.state not in ENDED for each in reader.load_all(Instance, family)):
                    return True
                takers = reader.scan(DEPENDANTS, state.task_id)
                return bool(reader.find(UNFINISHED, state.id)) or any(
                    state.id in taken_by(id) for id in takers
                )
            case Run():
                return state.state == "running" or bool(reader.find(UNFINISHED, state.id))
            case Occurrence():
                takers = reader.scan(USES, (state.project, AWAITED, state.trigger))
                return (
                    bool(state.at and state.at >= cutoff)  # it was sent ahead of its period
                    or any(map(is_needed, reader.load_all(Run, (run.id for run in state.runs))))
                    or any(state.id in taken_by(id) for id in takers)
                )
            case Alert():
                return any(each.state == "pending" for each in state.deliveries)
        return False

    expired, needed = list[str](), list[str]()
    for state in reader.load_all(Aggregate, ids):  # type: ignore[type-abstract]
        if not isinstance(state, Instance | Run) or (state.ended_at and state.ended_at < cutoff):
            (needed if is_needed(state) else expired).append(state.id)
    return expired, needed


def _taken_by(reader: Reader, task: Task) -> Iterator[str]:
    """The instances and occurrences whose values its unfinished instances would start with."""
    own = task.live and task.live.definition
    if not (own and (own.inputs or own.listens or own.is_handler)):
        return
    attempts = (*reader.scan(RUNNING), *reader.scan(PARENTS))
    running = (each.instance for each in attempts if each.task_id == task.id)
    waiting = (*reader.scan(UNSTARTED, task.id), *reader.scan(LOOKING, task.id))
    for instance in reader.load_all(Instance, [*waiting, *running]):
        with suppress(Refusal):  # it will fail for that by itself
            version = version_of(reader, instance)
            givers = (each.giver for each in inputs_of(reader, instance, version, but={}))
            yield from (giver.id for giver in givers if giver)
            if version.definition.is_handler:  # it is told their messages
                needs = failures_above(reader, instance)
                yield from (need.status.instance for need in needs if need.status)
            offers = (each.offer for each in awaited(reader, instance, version))
            yield from (offer.occurrence for offer in offers if offer)

from typing import Any

from commands.production import alters_production
from commands.work import Work
from domain.access.actors import Permission
from domain.access.authorization import authorize, project_of
from domain.kernel.errors import NotFound, refuse_any
from domain.reader import Reader
from domain.tasks.lookup import require_unused
from domain.tasks.task import USES
from domain.triggers.listening import AWAITED, EMITTED, STARTING
from domain.triggers.trigger import Trigger, TriggerDeleted, TriggerSet
from domain.triggers.watching import watch_problems

_USES = (AWAITED, STARTING, EMITTED)


def trigger_named(reader: Reader, project: str, name: str) -> Trigger:
    if trigger := reader.named(Trigger, project, name):
        return trigger
    raise NotFound(f"There is no trigger {name!r} in {project}. See `flowledger trigger set`.")


def define(work: Work, project_name: str, definition: TriggerSet) -> Trigger:
    project, name = authorize(work, project_name, Permission.EDIT).name, definition.trigger
    old = work.named(Trigger, project, name)
    if definition.watch:
        refuse_any(watch_problems(work, project, definition.watch))
    if old is None:
        unwatched = definition.replace(watch=None)
        old = work.create_or_record(Trigger, Trigger.id_of(project, name), unwatched, project)
        if not definition.watch:
            return old
    only_described = old.definition.replace(description=definition.description) == definition
    # A watch reads with production's credentials, whether or not anything listens.
    is_used = definition.watch or any(work.find(USES, (project, kind, name)) for kind in _USES)
    redefine = _redefine if is_used and not only_described else _redefine.at_once
    redefine(work, old, **definition.model_dump(mode="json", exclude={"trigger"}))
    return work.load(Trigger, old.id)


@alters_production("trigger.set")
def _redefine(work: Work, trigger: Trigger, **settings: Any) -> None:
    definition = TriggerSet(trigger=trigger.name, **settings)
    if definition.cycle != trigger.cycle:  # listeners' windows were checked against the old one
        require_unused(work, project_of(work, trigger.project), AWAITED, trigger.name)
    work.record(trigger, [] if definition == trigger.definition else [definition])


def delete(work: Work, project_name: str, name: str) -> Trigger:
    project = authorize(work, project_name, Permission.EDIT)
    trigger = trigger_named(work, project.name, name)
    for kind in _USES:
        require_unused(work, project, kind, trigger.name)
    _redefine.supersede(work, [trigger])
    return work.record(trigger, [TriggerDeleted(trigger=trigger.name)])

"""How tasks are tied to triggers: for the graph, and for finding loops."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from commands.tasks.lookup import workflow_of
from commands.work import Reader
from domain.kernel.model import Model
from domain.schedules.windows import Window
from domain.tasks.task import USES, Task
from domain.tasks.versions import Submission
from domain.triggers.listening import EMITTED
from domain.triggers.trigger import Trigger


class TriggerTie(Model):
    trigger: str
    task: str
    relation: Literal["starts", "awaited", "emits"]
    window: Any = None


def ties_of(reader: Reader, task: Task, name: str, in_production: bool) -> Iterator[TriggerTie]:
    if in_production and task.live:
        definition, starting = task.live.definition, task.live.inherited.listens
    else:
        workflow = workflow_of(reader, task)
        definition, starting = task.draft.definition, workflow.settings.listens if workflow else ()
    for trigger in starting:
        yield TriggerTie(trigger=trigger, task=name, relation="starts")
    for listen in definition.listens:
        window = listen.as_written().get("window", listen.window)
        yield TriggerTie(trigger=listen.trigger, task=name, relation="awaited", window=window)
    for trigger in definition.emits:
        yield TriggerTie(trigger=trigger, task=name, relation="emits")


def triggers_before(project: str, version: Submission) -> Iterator[tuple[str, Window]]:
    """The id of each trigger that it waits for or is started by."""
    for name in version.inherited.listens:
        yield Trigger.id_of(project, name), "overlap"
    for listen in version.definition.listens:
        yield Trigger.id_of(project, listen.trigger), listen.window


def emitters(reader: Reader, trigger: Trigger, versions: Mapping[str, Submission]) -> list[str]:
    """The tasks that would send it, with `versions` in place of what is live."""
    live = reader.scan(USES, (trigger.project, EMITTED, trigger.name))
    new = (id for id, version in versions.items() if trigger.name in version.definition.emits)
    return [
        *(id for id in live if id not in versions),
        *(id for id in new if reader.load(Task, id).project == trigger.project),
    ]

"""How tasks are tied to triggers, for finding loops."""

from collections.abc import Iterator, Mapping

from commands.work import Reader
from domain.schedules.windows import Window
from domain.tasks.task import USES, Task
from domain.tasks.versions import Submission
from domain.triggers.listening import EMITTED
from domain.triggers.trigger import Trigger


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

"""What a batch can do. Each takes the whole selection, and names every task that it refuses."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from commands.instances import freezing
from commands.tasks import editing
from commands.tasks.lookup import for_each
from commands.tasks.submitting import submit_all
from commands.tasks.withdrawing import withdraw_all
from commands.work import Work
from domain.access.actors import Permission
from domain.batches.batch import MAX_ITEMS
from domain.kernel.model import Written
from domain.kernel.names import Name, Prose, UserName
from domain.parameters.values import ParamName, Params
from domain.projects.project import Project
from domain.schedules.definition import Schedule
from domain.tasks.definition import Edges, Priority, Tags, TaskDefinition
from domain.tasks.task import Task


class Operation(Written):
    permission: ClassVar[Permission] = Permission.EDIT

    operation: str
    tasks: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_ITEMS)]
    atomic: bool = Field(True, description="If false, the tasks that are refused are left out.")
    reason: Prose | None = None

    def perform(self, work: Work, project: Project, tasks: Sequence[Task]) -> None:
        """Most operations save an edited draft."""
        for_each(tasks, lambda task: editing.save(work, task, self._checked(task)))

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        return {}

    def _checked(self, task: Task) -> TaskDefinition:
        return task.draft.definition.revised(**self.changes(task.draft.definition))


class Submit(Operation):
    operation: Literal["submit"]
    description: Prose | None = None

    def perform(self, work: Work, project: Project, tasks: Sequence[Task]) -> None:
        submit_all(work, project, tasks, self.description)


class Withdraw(Operation):
    operation: Literal["delete", "offline"]
    force: bool = False

    def perform(self, work: Work, project: Project, tasks: Sequence[Task]) -> None:
        withdraw_all(work, project, tasks, self.operation == "delete", self.force)


class Freeze(Operation):
    permission = Permission.OPERATE
    operation: Literal["freeze"]

    def perform(self, work: Work, project: Project, tasks: Sequence[Task]) -> None:
        for_each(tasks, lambda task: freezing.freeze_task(work, project.name, task.id))


class Unfreeze(Operation):
    permission = Permission.OPERATE
    operation: Literal["unfreeze"]
    overdue: bool = False

    def perform(self, work: Work, project: Project, tasks: Sequence[Task]) -> None:
        for_each(tasks, lambda t: freezing.unfreeze_task(work, project.name, t.id, self.overdue))


class ChangeOwner(Operation):
    operation: Literal["owner"]
    owner: UserName

    def perform(self, work: Work, project: Project, tasks: Sequence[Task]) -> None:
        editing.change_owners(work, tasks, self.owner)


class ChangeSource(Operation):
    operation: Literal["source"]
    source: ParamName
    replaces: ParamName | None = Field(None, description="Default: all that the task has.")

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        if self.replaces is None:
            return {"sources": [self.source]}
        swapped = (self.source if name == self.replaces else name for name in definition.sources)
        return {"sources": list(dict.fromkeys(swapped))}


class ChangeDependencies(Operation):
    operation: Literal["dependencies"]
    add: Edges = ()
    remove: Edges = ()

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        added = [edge for edge in self.add if edge not in definition.after]
        dropped = {edge.target for edge in (*added, *self.remove)}
        return {"after": [*(e for e in definition.after if e.target not in dropped), *added]}


class ChangeSchedule(Operation):
    operation: Literal["schedule"]
    schedule: Schedule | None = Field(description="Null to inherit the workflow's.")

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        return {"schedule": self.schedule}


class ChangePriority(Operation):
    operation: Literal["priority"]
    priority: Priority

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        return {"priority": self.priority}


class ChangeParams(Operation):
    operation: Literal["params"]
    params: Params = {}
    remove: tuple[ParamName, ...] = ()

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        merged = definition.params | self.params
        return {"params": {name: merged[name] for name in merged if name not in self.remove}}


class ChangeTags(Operation):
    operation: Literal["tags"]
    add: Tags = ()
    remove: Tags = ()

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        tags = dict.fromkeys([*definition.tags, *self.add])
        return {"tags": [tag for tag in tags if tag not in self.remove]}


class ChangeResourceGroup(Operation):
    operation: Literal["resource_group"]
    resource_group: Name | None

    def changes(self, definition: TaskDefinition) -> dict[str, object]:
        return {"resource_group": self.resource_group}


AnyOperation = Annotated[
    Submit
    | Withdraw
    | Freeze
    | Unfreeze
    | ChangeOwner
    | ChangeSource
    | ChangeDependencies
    | ChangeSchedule
    | ChangePriority
    | ChangeParams
    | ChangeTags
    | ChangeResourceGroup,
    Field(discriminator="operation"),
]

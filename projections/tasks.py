"""The current state of tasks."""

from typing import Self

from domain.instances.waits import Hold
from domain.kernel.errors import NotFound
from domain.kernel.model import AsWritten
from domain.tasks.definition import TaskDefinition
from domain.tasks.task import Status, Task
from domain.tasks.versions import Inherited
from projections.tables import ID, Row
from projections.views import Listing, Present, View, at


class TaskView(View):
    id: str
    name: str = at("address", "name")
    address: str = at("name", description="`workflow.task`, or its name if it stands alone.")
    workflow: str | None = at("address", "workflow")
    folder: str
    owner: str
    status: Status
    frozen: Present = at("hold")
    hold: Hold | None
    locked_by: str | None
    orphaned: Present = at("lost_upstreams")
    deleted: bool
    version: str = at("draft", "version", description="That of `definition`.")
    saved_version: str = at("draft", "version")
    submitted_version: str | None = at("submitted", "version", default=None)
    production_version: str | None = at("live", "version", default=None)
    definition: AsWritten[TaskDefinition] = at("draft", "definition")
    inherited: Inherited | None = at("live", "inherited", default=None)
    etag: str = at("etag", description="For If-Match, on the next save, submit or rollback.")

    @classmethod
    def in_production(cls, task: Task) -> Self:
        if task.live is None:
            raise NotFound(f"{task.name} is not in production.")
        return cls.of(task).replace(version=task.live.version, definition=task.live.written)


def _columns(task: Task) -> Row:
    return {
        "workflow_id": task.workflow_id,
        "folder": task.folder,
        "owner": task.owner,
        "type": task.draft.definition.type,
        "status": task.status,
        "frozen": task.hold is not None,
        "orphaned": bool(task.lost_upstreams),
    }


TASKS = Listing(
    "tasks",
    Task,
    TaskView,
    {
        "workflow_id": ID,
        "folder": ID,
        "owner": ID,
        "type": "text",
        "status": "text",
        "frozen": "boolean",
        "orphaned": "boolean",
    },
    _columns,
    indexes=["(project, name, id)"],
)

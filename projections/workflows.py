"""The current state of workflows."""

from typing import Annotated, Any

from pydantic import BeforeValidator, computed_field

from domain.instances.waits import Hold
from domain.kernel.model import AsWritten
from domain.tasks.task import Status
from domain.workflows.definition import WorkflowDefinition, WorkflowType
from domain.workflows.workflow import Workflow
from projections.fetching import each_by_id
from projections.tables import ID, Connection
from projections.tasks import TASKS
from projections.views import Listing, Present, View, at


class WorkflowView(View):
    id: str
    name: str
    type: WorkflowType
    folder: str
    description: str | None
    owners: tuple[str, ...]
    status: Status
    frozen: Present = at("hold")
    hold: Hold | None
    deleted: bool
    task_count: Annotated[int, BeforeValidator(len)] = at("task_ids")
    revision: int
    submitted_version: str | None = at("submitted", "version", default=None)
    production_version: str | None = at("live", "version", default=None)
    definition: AsWritten[WorkflowDefinition]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def etag(self) -> str:
        """For If-Match, on the next save."""
        return f'"r{self.revision}"'


WORKFLOWS = Listing(
    "workflows", Workflow, WorkflowView, {"folder": ID}, lambda flow: {"folder": flow.folder}
)


def export(connection: Connection, workflow: Workflow) -> dict[str, Any]:
    """A file that applies to an equal workflow."""
    tasks = each_by_id(connection, TASKS, "view", workflow.task_ids)
    entries = {task["name"]: {**task["definition"], "owner": task["owner"]} for task in tasks}
    return {"workflow": workflow.name, **workflow.definition.as_written(), "tasks": entries}

"""The current state of workflows."""

from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, computed_field

from domain.instances.holds import Hold
from domain.kernel.model import AsWritten
from domain.tasks.task import Status, Task
from domain.workflows.definition import WorkflowDefinition, WorkflowType
from domain.workflows.workflow import Workflow
from projections.tables import ID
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


def export(workflow: Workflow, tasks: Iterable[Task]) -> dict[str, Any]:
    """A file that applies to an equal workflow."""
    entries = {t.address.name: {**t.draft.definition.as_written(), "owner": t.owner} for t in tasks}
    return {"workflow": workflow.name, **workflow.definition.as_written(), "tasks": entries}

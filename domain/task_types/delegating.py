"""The types whose work is done by others: by a person who decides, or by another workflow."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field

from domain.kernel.errors import Problem
from domain.kernel.model import OneOrMore
from domain.kernel.names import Name, UserName
from domain.parameters.values import Params
from domain.task_types.base import Context, TaskType
from domain.task_types.filling import unfilled


class Approval(TaskType):
    """It waits for a person to approve or reject. Its `description` is the question."""

    name = "approval"
    gate = True
    only_waits = True

    approvers: Annotated[tuple[UserName, ...], Field(max_length=100), OneOrMore] = Field(
        (), description="Any one of them decides. Default: any operator."
    )
    on_timeout: Literal["fail", "not_selected"] = "fail"


class WorkflowCall(TaskType):
    """It runs another workflow of the project, and ends as that run does."""

    name = "workflow"
    only_waits = True

    run: Name | None = Field(None, description="The workflow's name.")
    values: Params = Field({}, alias="with", description="That run's parameters.")

    def problems(self, context: Context) -> Iterator[Problem]:
        if self.run is None:
            yield Problem("Name the workflow to run.", ("run",))
        for name, value in self.values.items():
            yield from unfilled([value], context, "with", name)


DELEGATING = (Approval.name, WorkflowCall.name)
CALLED = "workflow"  # the kind under which a task's use of one is indexed

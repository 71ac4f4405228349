"""The types that run no process of their own."""

from typing import Annotated

from pydantic import Field

from domain.parameters.values import ParamName
from domain.task_types.base import TaskType
from domain.tasks.edges import InputSource


class Composite(TaskType):
    """A graph of subtasks, in `tasks`, that the outside sees as one task."""

    name = "composite"

    outputs: Annotated[dict[ParamName, InputSource], Field(max_length=256)] = Field(
        {}, description="Its subtasks' outputs that it passes on, as in rows: load.rows."
    )


class Virtual(TaskType):
    """It runs nothing: a point where dependencies join."""

    name = "virtual"

"""Code that an interpreter runs."""

from typing import Annotated

from pydantic import Field

from domain.task_types.base import Engines, TaskType


class Program(TaskType):
    interpreter: Annotated[str, Field(max_length=4096)] | None = Field(
        None, description="A path, or a name on the worker's PATH."
    )

    def language(self, engines: Engines) -> str:
        return self.name


class Shell(Program):
    """A script for bash."""

    name = "shell"


class Python(Program):
    """A script for Flowledger's own Python, or another."""

    name = "python"

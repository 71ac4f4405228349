"""Code that an interpreter runs."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from domain.kernel.errors import Problem
from domain.parameters.strict_shell import shebang
from domain.task_types.base import Context, Engines, TaskType
from domain.task_types.filling import never_filled

# No shell reads it, so it has no variables, `~` or arguments. A path may have a space in it.
_NEEDS_A_SHELL = re.compile(r"^[~\s]|\s$|[$`\x00-\x1f]|\s-|^[^/]*\s|(^|/)env\s")


class Program(TaskType):
    interpreter: Annotated[str, Field(max_length=4096)] | None = Field(
        None, description="A path, or a name on the worker's PATH."
    )

    def language(self, engines: Engines) -> str:
        return self.name

    def problems(self, context: Context) -> Iterator[Problem]:
        if unfilled := list(never_filled([self.interpreter], "interpreter")):
            yield from unfilled
        elif _NEEDS_A_SHELL.search(self.interpreter or ""):
            message = "Give one program's name or path, with no arguments, variables or `~`."
            yield Problem(message, ("interpreter",))


class Shell(Program):
    """A script for bash."""

    name = "shell"

    def problems(self, context: Context) -> Iterator[Problem]:
        yield from super().problems(context)
        yield from never_filled(shebang(context.code), "code")


class Python(Program):
    """A script for Flowledger's own Python, or another."""

    name = "python"

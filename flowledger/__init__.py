"""Flowledger's SDK: a client, and workflows written as Python functions.

It needs only the standard library. A name is imported when it is first used, so that a task does
not wait for the client, nor the command line for the decorators.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flowledger.authoring import Task, Workflow, step, task, workflow
    from flowledger.client import Client
    from flowledger.errors import Failure, Refused, RunFailed, Unreachable

__all__ = [
    "Client",
    "Failure",
    "Refused",
    "RunFailed",
    "Task",
    "Unreachable",
    "Workflow",
    "step",
    "task",
    "workflow",
]

_MODULES = {
    "authoring": ("Task", "Workflow", "step", "task", "workflow"),
    "client": ("Client",),
    "errors": ("Failure", "Refused", "RunFailed", "Unreachable"),
}

if not TYPE_CHECKING:  # or a type checker would accept every name

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

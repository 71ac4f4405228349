"""All that a package imports to add a task type. It works where the server's package is installed.

A name is imported when it is first used, so that the server loads no database driver for the pure
half of a type, and a task no validators for the running half.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from domain.kernel.errors import Problem
    from domain.parameters.code import Filling
    from domain.task_types.base import Context, Engines, Table, Tables, TaskType
    from infra.databases.connecting import connect, warm_up
    from infra.worker.running import Failed, Killed, RunningTask, require

__all__ = [
    "Context",
    "Engines",
    "Failed",
    "Filling",
    "Killed",
    "Problem",
    "RunningTask",
    "Table",
    "Tables",
    "TaskType",
    "connect",
    "require",
    "warm_up",
]

_MODULES = {
    "domain.kernel.errors": ("Problem",),
    "domain.parameters.code": ("Filling",),
    "domain.task_types.base": ("Context", "Engines", "Table", "Tables", "TaskType"),
    "infra.databases.connecting": ("connect", "warm_up"),
    "infra.worker.running": ("Failed", "Killed", "RunningTask", "require"),
}

if not TYPE_CHECKING:  # or a type checker would accept every name

    def __getattr__(name: str) -> object:
        for module, names in _MODULES.items():
            if name in names:
                return getattr(_imported(module), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _imported(module: str) -> object:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not module.startswith(str(error.name)):
            raise
        raise ImportError(
            "A task type needs the package `flowledger`, of which `flowledger-sdk` is only a part."
        ) from None

"""What a continuous task may not have, and what may not be one."""

from collections.abc import Iterator

from domain.children.versions import parts
from domain.task_types.base import Mirror
from domain.task_types.programs import Program
from domain.task_types.registry import Unusable
from domain.tasks.edges import Edge
from domain.tasks.versions import Submission

_NO_EDGES = "A continuous task waits for nothing."
_NO_END = "A continuous task never ends."
_ONE = "A continuous task has one instance, which is one process."
_REFUSED = {
    "after": _NO_EDGES,
    "inputs": _NO_EDGES,
    "listens": _NO_EDGES,
    "when": "A continuous task always runs.",
    "emits": _NO_END,
    "quality": _NO_END,
    "timeout": _NO_END,
    "retries": "A continuous task is restarted without limit.",
    "max_retry_delay": "A continuous task is restarted within a minute.",
    "for_each": _ONE,
    "tasks": _ONE,
    "concurrency": _ONE,
}


def continuity_problems(version: Submission) -> Iterator[tuple[str, str]]:
    definition, settings = version.definition, version.definition.settings
    if not version.inherited.continuous:
        for _, part in parts(version):
            if isinstance(part.definition.settings, Mirror):
                remedy = "Put it in a workflow with `type: continuous`."
                yield "type", f"A {part.definition.type} task runs for ever. {remedy}"
        return
    if not isinstance(settings, Program | Mirror | Unusable):
        able = "Only shell, python and replicate tasks can be continuous."
        yield "type", f"A {definition.type} task ends by itself. {able}"
    for key, why in _REFUSED.items():
        if getattr(definition, key):
            yield key, f"{why} Remove `{key}`."
    if definition.self_dependency != "none" or version.inherited.workflow_self_dependency:
        yield "self_dependency", f"{_NO_EDGES} Remove `self_dependency`."
    if definition.is_handler:
        yield "run_if", f"{_NO_EDGES} Remove `run_if`."
    if definition.rerun != "always":
        yield "rerun", f"{_REFUSED['retries']} Remove `rerun`."


def edge_problem(name: str, edge: Edge) -> str | None:
    """Of an edge to a continuous task."""
    if (edge.window, edge.if_missing, edge.if_failed) == ("overlap", "block", "block"):
        return None
    return (
        f"{name} is continuous, so an edge to it waits until it has passed the tick. "
        "Remove `window`, `if_missing` and `if_failed`."
    )

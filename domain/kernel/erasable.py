"""Which fields of an event the ledger can forget, and how one reads once it has.

    message: Annotated[str, Erasable("message")]
    topic: Annotated[str, Kept]

Who did what to which thing, and when, is kept. Whatever else people or their tasks wrote is a
value. A declaration may be added later, and then holds for new events. None is ever taken away.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, Final, Literal

from domain.audit.commitments import MARKER

ValueKind = Literal[
    "parameter",
    "output",
    "payload",
    "occurrence",
    "key",
    "message",
    "alert",
    "log",
    "code",
    "file",
    "reason",
    "description",
    "setting",
    "hash",
]


@dataclass(frozen=True, slots=True)
class Erasable:
    """Each text in the field is a value of its own, and the names in a mapping are kept.

    A `payload` is one value, names and all. Of a `key`, only what is in brackets is the value.
    """

    kind: ValueKind
    but: Callable[[dict[str, Any]], Collection[str]] | None = None
    """Given the event's data, the names in the mapping that only repeat what is kept anyway.
    They are treated as keys.
    """

    def __get_pydantic_json_schema__(self, core: Any, build: Any) -> Any:
        return build(core) | {"x-erasable": self.kind}


Kept: Final = "kept"
"""For text that names something, where the field's own name does not make that plain."""


def erased_by(value: object) -> str | None:
    """The id of the erasure that took this value, or any part of it."""
    if isinstance(value, str):
        return found[1] if (found := MARKER.search(value)) else None
    if isinstance(value, dict):
        value = list(value.values())
    parts = value if isinstance(value, list | tuple) else ()
    return next(filter(None, map(erased_by, parts)), None)

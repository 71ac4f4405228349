"""Work that needs an erased value fails. It never goes on with the marker, or with a default."""

from domain.erasures.erasure import Erasure
from domain.kernel.erasable import erased_by
from domain.kernel.errors import Invalid
from domain.reader import Reader
from domain.tasks.versions import Submission

_NOT_RUN = ("description", "tags", "tasks")


def absence(reader: Reader, value: object, what: str) -> str | None:
    """Words for its having been erased. Anyone can type a marker, so the erasure must be real."""
    id = erased_by(value)
    return f"{what} was erased, in {id}." if id and reader.get(Erasure, id) else None


def require_not_erased(reader: Reader, value: object, what: str) -> None:
    if words := absence(reader, value, what):
        raise Invalid(f"{words} This cannot be done without it.")


def what_runs(version: Submission) -> list[object]:
    """Its code, settings and the hashes of its files, for `absence`."""
    own = version.definition
    written = (part.as_written() for part in (own, *own.all_subtasks()))
    return [
        *(value for keys in written for key, value in keys.items() if key not in _NOT_RUN),
        *(pin.digest for pin in (version.script, *version.resources.values()) if pin),
        version.inherited.model_dump(mode="json"),
    ]

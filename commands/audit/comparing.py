"""States of production, with the code that their versions pin."""

from commands.resources.files import blob
from commands.tasks.candidates import code_of
from commands.work import Reader
from domain.audit.production import SCRIPT
from domain.children.versions import parts
from domain.tasks.diffs import Difference, Snapshot, difference
from domain.tasks.versions import Submission


def compare(reader: Reader, old: Snapshot, new: Snapshot, *names: str) -> Difference:
    """Two states of production. A pinned script counts as the task's code."""
    return difference(with_code(reader, old), with_code(reader, new), *names)


def with_code(reader: Reader, values: Snapshot) -> Snapshot:
    return values | {"code": blob(reader, values[SCRIPT]).decode()} if SCRIPT in values else values


def code_of_subtasks(reader: Reader, version: Submission) -> dict[str, str]:
    """By paths such as `region/load`."""
    codes = (("/".join(place[1::2]), code_of(reader, part)) for place, part in parts(version))
    return {path: code for path, code in codes if path and code}

from commands.resources.files import blob
from commands.work import Reader
from domain.audit.production import SCRIPT
from domain.tasks.diffs import Difference, Snapshot, difference


def compare(reader: Reader, old: Snapshot, new: Snapshot, *names: str) -> Difference:
    """Two states of production. A pinned script counts as the task's code."""
    return difference(_with_code(reader, old), _with_code(reader, new), *names)


def _with_code(reader: Reader, values: Snapshot) -> Snapshot:
    return values | {"code": blob(reader, values[SCRIPT]).decode()} if SCRIPT in values else values

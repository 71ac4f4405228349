"""How two versions differ: their code line by line, and their other settings key by key."""

from difflib import unified_diff
from typing import Any

from domain.kernel.model import Model
from domain.tasks.versions import Submission, Version

Snapshot = dict[str, Any]


class PropertyChange(Model):
    before: Any
    after: Any


class Difference(Model):
    code: str
    """A unified diff; empty if the code is the same."""
    properties: dict[str, PropertyChange]


def comparable(version: Version | None, pins: bool) -> Snapshot:
    """With `pins`, also what a submit fixed beside the definition."""
    values = version.definition.as_written() if version else {}
    if pins and isinstance(version, Submission):
        inherited = version.inherited.model_dump(mode="json", exclude_defaults=True)
        values |= {f"inherited.{name}": value for name, value in inherited.items()}
        values |= {f"resources.{name}": pin.version for name, pin in version.resources.items()}
        values |= {"script.version": version.script.version} if version.script else {}
    return values


def difference(old: Snapshot, new: Snapshot, old_name: str, new_name: str) -> Difference:
    lines = unified_diff(_lines(old), _lines(new), old_name, new_name, lineterm="")
    changed = (name for name in old | new if name != "code" and old.get(name) != new.get(name))
    return Difference(
        code="".join(f"{line}\n" for line in lines),
        properties={n: PropertyChange(before=old.get(n), after=new.get(n)) for n in changed},
    )


def _lines(snapshot: Snapshot) -> list[str]:
    code: str = snapshot.get("code", "")
    return code.removesuffix("\n").split("\n") if code else []

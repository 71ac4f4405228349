"""How two versions differ: their code line by line, and their other settings key by key."""

from collections.abc import Iterator
from typing import Any

from domain.kernel.model import Model
from domain.tasks.lines import LineMatcher
from domain.tasks.versions import Submission, Version

Snapshot = dict[str, Any]


class PropertyChange(Model):
    before: Any
    after: Any


class Difference(Model):
    code: str
    """A unified diff of the code and of included files; empty if they are the same."""
    properties: dict[str, PropertyChange]


def comparable(version: Version | None, pins: bool) -> Snapshot:
    """With `pins`, also what a submit fixed beside the definition."""
    values = version.written.as_written() if version else {}
    if pins and isinstance(version, Submission):
        inherited = version.inherited.model_dump(mode="json", exclude_defaults=True)
        values |= {f"inherited.{name}": value for name, value in inherited.items()}
        values |= {f"resources.{name}": pin.version for name, pin in version.resources.items()}
        values |= {"script.version": version.script.version} if version.script else {}
    return values


def difference(old: Snapshot, new: Snapshot, old_name: str, new_name: str) -> Difference:
    changed = (name for name in old | new if name != "code" and old.get(name) != new.get(name))
    return Difference(
        code=text_difference(old.get("code", ""), new.get("code", ""), old_name, new_name),
        properties={n: PropertyChange(before=old.get(n), after=new.get(n)) for n in changed},
    )


def text_difference(old: str, new: str, old_name: str, new_name: str) -> str:
    return "".join(f"{line}\n" for line in _unified(_lines(old), _lines(new), old_name, new_name))


def _unified(old: list[str], new: list[str], old_name: str, new_name: str) -> Iterator[str]:
    """difflib's own takes no other matcher."""
    if old == new:
        return
    yield from (f"--- {old_name}", f"+++ {new_name}")
    for hunk in LineMatcher(old, new).get_grouped_opcodes():
        yield f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@"
        for change, a, a_end, b, b_end in hunk:
            if change == "equal":
                yield from (f" {line}" for line in old[a:a_end])
            else:
                yield from (f"-{line}" for line in old[a:a_end])
                yield from (f"+{line}" for line in new[b:b_end])


def _span(start: int, end: int) -> str:
    count = end - start
    return f"{start + 1}" if count == 1 else f"{start + bool(count)},{count}"


def _lines(code: str) -> list[str]:
    return code.removesuffix("\n").split("\n") if code else []

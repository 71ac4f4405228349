"""A plan, for a terminal or for a pull request."""

import json
import re
from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any

from api.cli.layouts import brief
from api.cli.tables import Row, cell, table
from flowledger.values import Document

_SAME = "Production matches the files."
_TOTALS = {
    "create": "to create",
    "change": "to change",
    "delete": "to delete",
    "extra": "only in production",
}


def as_text(plan: Document, diff: bool, prune: bool) -> str:
    if not (changes := plan["changes"]):
        return _SAME
    parts = [table(changes, *_columns(prune))]
    parts += (f"== {c['kind']} {cell(c['name'])}\n{_diff(c)}" for c in changes if diff)
    return "\n\n".join([*parts, _totals(changes)])


def as_markdown(plan: Document, diff: bool, prune: bool) -> str:
    changes, columns = plan["changes"], _columns(prune)
    parts = [f"**{_totals(changes) if changes else _SAME}**"]
    if changes:
        rows = [[name.capitalize() for name, _ in columns], ["---"] * len(columns)]
        rows += ([_plain(value(change)) for _, value in columns] for change in changes)
        parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    parts += (f"> {_plain(note)}" for note in plan["notes"])
    for change in changes if diff else ():
        lines = _diff(change)
        fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`+", f"`\n{lines}")))
        parts.append(f"#### {_plain(change['name'])}\n\n{fence}diff\n{lines}\n{fence}")
    return "\n\n".join(parts)


def _columns(prune: bool) -> list[tuple[str, Callable[[Row], Any]]]:
    def note(change: Row) -> str:
        if change["action"] == "extra":
            return f"drift: added by {change['edited_by']}, and never pruned"
        drift = change["edited_by"] and f"drift: edited by {change['edited_by']}"
        kept = "only with --prune" if change["action"] == "delete" and not prune else None
        return "; ".join(filter(None, [drift, kept]))

    named = [(name, itemgetter(name)) for name in ("action", "kind", "name")]
    return [*named, ("what", _what), ("note", note)]


def _what(change: Row) -> str:
    if change["action"] != "change":
        return ""
    has_code = change["code"].startswith(f"--- {change['name']} ")
    return brief([*(["code"] if has_code else ()), *change["properties"]])


def _diff(change: Document) -> str:
    lines = [
        f"{sign}{cell(name)}: {json.dumps(values[side], ensure_ascii=False)}"
        for name, values in change["properties"].items()
        for sign, side in (("-", "before"), ("+", "after"))
        if values[side] is not None and name != "name"
    ]
    return "\n".join([*lines, change["code"]]).rstrip("\n")


def _totals(changes: list[Document]) -> str:
    counts = Counter(change["action"] for change in changes)
    return ", ".join(f"{counts[a]:,} {words}" for a, words in _TOTALS.items() if counts[a]) + "."


def _plain(value: object) -> str:
    """An underscore within a word is no mark, so names stay readable in the source too."""
    return re.sub(r"[\\`*\[\]<>|~&@#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", cell(value))

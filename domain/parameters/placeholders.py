"""The `${…}` that stands for a parameter or a date, in values and in code."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
PLACEHOLDER = re.compile(r"\$\{([^${}\n]{1,200})\}")


@dataclass(frozen=True, slots=True)
class Placeholder:
    text: str
    """What stands between the braces."""
    start: int
    end: int


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def placeholders_in(code: str, start: int, end: int) -> list[Placeholder]:
    return [Placeholder(m[1], *m.span()) for m in PLACEHOLDER.finditer(code, start, end)]


def edited(code: str, edits: Iterable[Edit]) -> str:
    """Edits must not overlap. Those at one place apply in the order given."""
    pieces, done = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [code[done:start], text]
        done = end
    return "".join([*pieces, code[done:]])

"""The parts of a bash script, as `shell_parser` finds them. Each is a span of the script's text."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from domain.parameters.placeholders import Placeholder

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\[[^\]\s]*+\])?\+?=")

_LONGEST_LITERAL = 64 * 1024
_LITERAL_PART = re.compile(r"""'([^']*+)'|"((?:[^"\\$`]|\\.)*+)"|\\(.)|([^'"\\$`(]++)""", re.S)


class Span(NamedTuple):
    start: int
    end: int


@dataclass(slots=True, eq=False)
class Word:
    """One argument or here-document, with all that is expanded into it."""

    start: int
    end: int = 0
    variables: list[str] = field(default_factory=list)
    placeholders: list[str] = field(default_factory=list)
    """Those in places where the shell itself expands nothing."""
    commands: list["Clause"] = field(default_factory=list)
    """Those that print into it."""
    splits: bool = False
    """An expansion in it may make several words, or none."""

    def from_(self, start: int) -> "Word":
        return replace(self, start=start)

    def literal(self, code: str) -> str | None:
        """What it says without its quotes, if nothing is expanded into it."""
        if self.variables or self.commands or self.end - self.start > _LONGEST_LITERAL:
            return None
        parts, at = [], self.start
        while at < self.end:
            if not (part := _LITERAL_PART.match(code, at, self.end)):
                return None
            text = part[part.lastindex or 0]
            if part.lastindex in (2, 3):
                text = re.sub(r'\\([$`"\\])|\\\n|^\n$', r"\1", text)
            parts.append(text)
            at = part.end()
        return "".join(parts)


@dataclass(slots=True, eq=False)
class Clause:
    """A simple command, the head of a `for`, or a compound command."""

    start: int
    words: list[Word] = field(default_factory=list)
    input: list[Word] = field(default_factory=list)
    """Here-documents, here-strings and `< <(…)`."""
    piped_from: "Clause | None" = None
    body: list["Clause"] = field(default_factory=list)
    """The commands in a compound one that print its output."""


@dataclass(slots=True)
class HereDocument:
    delimiter: str
    quoted: bool
    strips_tabs: bool
    word: Word
    opening: Span
    closing: Span = Span(0, 0)  # noqa: RUF009


@dataclass(frozen=True, slots=True)
class ShellPlaceholder(Placeholder):
    in_arithmetic: bool = False
    quote: str = ""
    """What opened the quotes around it, if the shell expands nothing in them: `'` or `$'`."""
    document: HereDocument | None = None
    """The here-document around it, if the shell expands nothing in that."""

    @property
    def is_expanded(self) -> bool:
        return not (self.quote or self.document)


@dataclass(slots=True)
class Script:
    code: str
    placeholders: list[ShellPlaceholder] = field(default_factory=list)
    clauses: list[Clause] = field(default_factory=list)
    producers: list[Span] = field(default_factory=list)
    """The commands whose output goes into a pipe."""
    functions: set[str] = field(default_factory=set)
    substitutions: list[Span] = field(default_factory=list)
    """The commands in each `$(…)`, `<(…)` or pair of backquotes."""
    expansions: list[int] = field(default_factory=list)
    """Where each `${` is."""
    literals: list[int] = field(default_factory=list)
    """Where each `${literal:` is whose text bash would expand."""
    arithmetic: list[Span] = field(default_factory=list)
    """Without the commands and other expressions inside it, so that no two spans overlap."""
    subscripts: list[Span] = field(default_factory=list)
    """Those that may be the keys of an associative array, and so not arithmetic."""
    tests: list[Word] = field(default_factory=list)
    """The words in `[[ ]]`."""
    obscure: list[int] = field(default_factory=list)
    """Where bash reads a text twice: escapes in backquotes, `>&$file` and `{name}>file`."""
    unread_from: int | None = None
    """Where it stops being bash as the parser knows it."""

    exits_at: int | None = None
    """Where an `exit` always ends it. What follows may be data."""

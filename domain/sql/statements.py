"""Cutting a script into its statements."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from domain.sql.syntax import Syntax

_TOKEN = re.compile(
    r"[;()]|(?<![\w.:@$])"
    r"(?:begin(?!\s*[,=<>]|\s+(?:from|as|is|and|or)\b)"  # or it is a column
    r"|case|end(?:\s+case|\s+(?P<uncounted>if|loop|while|repeat|for))?)\b(?!\.)",
    re.I,
)
# Those whose body has semicolons of its own, between BEGIN and END.
_COMPOUND = re.compile(
    r"\s*+(?:begin\s+not\s+atomic|(?:create|alter)\s+(?:(?:or\s+replace|temp|temporary|aggregate"
    r"|definer\s*=\s*\S+)\s+)*(?:trigger|procedure|function|event)"
    r"|[^;]*?\bwith\s+function)\b",
    re.I,
)
_BLOCK = re.compile(r"\s*+(?:\w+\s*:\s*)?begin\b(?!\s*(?:;|$|transaction\b|work\b))", re.I)
_DELIMITER = re.compile(r"\s*+delimiter[ \t]+(\S+)[ \t\r]*$", re.I | re.M)
_EXECUTED_COMMENTS = ("/*!", "/*M!")  # MySQL's dumps are full of them
_COMMAND = re.compile(
    r"(set|add|create|alter|drop|insert|update|delete|merge)\b"
    r"|(from|with)\b.*\b(insert (into|overwrite)|merge into)\b"
)
_SHOWN_LENGTH = 100


class Statement(NamedTuple):
    number: int
    line: int
    start: int
    text: str
    """From its first word on, without its semicolon."""
    words: str
    """Its code alone, in lower case, with single spaces."""

    @property
    def place(self) -> str:
        return f"Statement {self.number} (line {self.line})"

    @property
    def is_a_command(self) -> bool:
        """On an engine without RETURNING, any rows that answer it only say how it went."""
        return bool(_COMMAND.match(self.words))

    @property
    def opening(self) -> str:
        text = " ".join(self.text.split())
        return text if len(text) <= _SHOWN_LENGTH else text[: _SHOWN_LENGTH - 1] + "…"


def statements(script: str, syntax: Syntax) -> list[Statement]:
    script = script.removeprefix("\ufeff").rjust(len(script))
    bare, found = _bare(script, syntax), list[Statement]()
    line, counted = 1, 0
    for start, end in _ranges(bare, syntax):
        if code := bare[start:end].lstrip():
            start = end - len(code)
            line, counted = line + script.count("\n", counted, start), start
            words = " ".join(code.lower().split())
            found.append(Statement(len(found) + 1, line, start, script[start:end].rstrip(), words))
    return found


def _bare(script: str, syntax: Syntax) -> str:
    bare = syntax.bare(script)
    if not (syntax.mysql and any(mark in script for mark in _EXECUTED_COMMENTS)):
        return bare
    return "".join(
        "'" * (end - start) if script.startswith(_EXECUTED_COMMENTS, start) else bare[start:end]
        for _, start, end in syntax.spans(script)
    )


def _ranges(bare: str, syntax: Syntax) -> Iterator[tuple[int, int]]:
    start, delimiter = 0, ";"
    while start < len(bare):
        if syntax.mysql and (changed := _DELIMITER.match(bare, start)):
            start, delimiter = changed.end(), changed[1]
            continue
        end = _semicolon(bare, start, syntax) if delimiter == ";" else bare.find(delimiter, start)
        end = len(bare) if end < 0 else end
        yield start, end
        start = end + len(delimiter)


def _semicolon(bare: str, start: int, syntax: Syntax) -> int:
    is_compound = _COMPOUND.match(bare, start) or (syntax.blocks and _BLOCK.match(bare, start))
    brackets, blocks = 0, 0
    for token in _TOKEN.finditer(bare, start):
        if token[0] == ";":
            if brackets <= 0 and blocks <= 0:
                return token.start()
        elif token[0] in "()":
            brackets += 1 if token[0] == "(" else -1
        elif is_compound and not brackets and not token["uncounted"]:
            blocks += -1 if token[0][0] in "eE" else 1
    return -1

"""Telling code from strings, quoted names and comments, which each engine writes in its own way.

It parses nothing, so it is quick, and a statement that no parser of ours knows still runs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

Kind = Literal["code", "comment", "string", "name", "body"]

_COMMENT_MARK = re.compile(r"/\*|\*/")
_NOT_AFTER_A_WORD = r"(?<![\w$])"


class Span(NamedTuple):
    """A `body` is a string in dollar quotes, and a `name` a quoted one."""

    kind: Kind
    start: int
    end: int


@dataclass(frozen=True)
class Syntax:
    backslashes: bool = False
    """They escape in any string, and double quotes make a string too."""
    postgres: bool = False
    """Backslashes escape in E'…'."""
    dollar_quotes: bool = False
    raw_strings: bool = False
    """Backslashes do not escape in r'…'."""
    returns_end_comments: bool = False
    """A carriage return ends a line's comment, as a line feed does."""
    blocks: bool = False
    """A statement that starts with BEGIN is a block, and no transaction."""
    long_numbers: bool = False
    """A number of 38 digits reaches the engine whole."""
    nested_comments: bool = False
    bracket_names: bool = False
    mysql: bool = False
    """`#` starts a comment, `--` does only before a space, and DELIMITER ends statements."""

    def spans(self, code: str) -> Iterator[Span]:
        """They cover all of the code. One that is never closed reaches to its end."""
        done = 0
        while found := self._pattern.search(code, done):
            if found.start() > done:
                yield Span("code", done, found.start())
            kind, done = found.lastgroup, found.end()
            if kind == "block":
                kind, done = "comment", self._end_of_comment(code, done)
            yield Span(kind, found.start(), done)  # type: ignore[arg-type]
        if done < len(code):
            yield Span("code", done, len(code))

    def bare(self, code: str) -> str:
        """Of the same length, with comments blanked and all that is quoted turned into quotes."""
        return "".join(
            code[start:end]
            if kind == "code"
            else (" " if kind == "comment" else "'") * (end - start)
            for kind, start, end in self.spans(code)
        )

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        strings, names = [_quoted("'", self.backslashes)], [_quoted("`")]
        (strings if self.backslashes else names).append(_quoted('"', self.backslashes))
        if self.postgres:
            strings.append(_NOT_AFTER_A_WORD + "[eE]" + _quoted("'", backslashes=True))
        if self.raw_strings:
            strings.append(_NOT_AFTER_A_WORD + """[rR](?:'[^']*+'?|"[^"]*+"?)""")
        if self.bracket_names:
            names.append(r"\[[^\]]*+\]?")
        line = r"[^\r\n]*" if self.returns_end_comments else r"[^\n]*"
        kinds = {
            "comment": (r"(?:#|--(?!\S))" if self.mysql else "--") + line,
            "block": r"/\*",
            "string": "|".join(strings),
            "name": "|".join(names),
        }
        if self.dollar_quotes:
            kinds["body"] = _NOT_AFTER_A_WORD + r"(?P<tag>\$(?:[^\W\d]\w*+)?\$).*?(?:(?P=tag)|\Z)"
        return re.compile("|".join(f"(?P<{kind}>{kinds[kind]})" for kind in kinds), re.DOTALL)

    def _end_of_comment(self, code: str, start: int) -> int:
        if not self.nested_comments:
            return end + 2 if (end := code.find("*/", start)) >= 0 else len(code)
        depth = 1
        for mark in _COMMENT_MARK.finditer(code, start):
            depth += 1 if mark[0] == "/*" else -1
            if depth == 0:
                return mark.end()
        return len(code)


def _quoted(quote: str, backslashes: bool = False) -> str:
    inside = rf"[^{quote}\\]++|\\.?" if backslashes else f"[^{quote}]++"
    return f"{quote}(?:{inside}|{quote}{quote})*+{quote}?"


_POSTGRES = Syntax(
    postgres=True, dollar_quotes=True, nested_comments=True, returns_end_comments=True
)
_MYSQL = Syntax(backslashes=True, mysql=True)
_IMPALA = Syntax(backslashes=True, returns_end_comments=True, long_numbers=True)
_HIVE = replace(_IMPALA, raw_strings=True, blocks=True)  # hive:// may lead to Spark
_SPARK = replace(_HIVE, nested_comments=True)
_STANDARD = Syntax()
_BY_ENGINE = {
    **dict.fromkeys(["postgresql", "postgres", "duckdb", "cockroachdb"], _POSTGRES),
    **dict.fromkeys(["mysql", "mariadb", "starrocks", "doris"], _MYSQL),
    **dict.fromkeys(["impala", "impala4"], _IMPALA),
    **dict.fromkeys(["spark", "databricks"], _SPARK),
    "hive": _HIVE,
    "trino": Syntax(dollar_quotes=True, returns_end_comments=True, long_numbers=True),
    "bigquery": Syntax(backslashes=True),
    "sqlite": Syntax(bracket_names=True),
    "mssql": Syntax(bracket_names=True, nested_comments=True),
}


def engine_of(url: str) -> str:
    return url.partition(":")[0].partition("+")[0].lower()


def syntax_of(engine: str) -> Syntax:
    return _BY_ENGINE.get(engine, _STANDARD)

"""Laying SQL out. Only spaces and the case of reserved words change, and that is checked."""

import re

from domain.parameters.placeholders import PLACEHOLDER
from domain.sql.statements import statements
from domain.sql.syntax import Syntax

LONGEST_STATEMENT = 20_000  # sqlparse takes more than linear time

# Other keywords can be names, whose case matters to MySQL and to a task's outputs.
_RESERVED = re.compile(
    r"(?<![\w.@$])(?<!\bas\s)(select|distinct|from|where|group|order|by|having|limit|union|all|as"
    r"|inner|left|right|outer|cross|join|on|using|and|or|not|in|is|null|like|between|exists|case"
    r"|when|then|else|end|asc|desc|with|insert|into|values|update|set|delete|create|drop|table)"
    r"(?![\w.$])",
    re.I,
)
_KEPT_WHOLE = re.compile(
    rf"(?:[\w@$]|{PLACEHOLDER.pattern})*{PLACEHOLDER.pattern}\w*|(?<![\w:]):\w+"
)
# sqlparse loses its place in a list at a column such as `value`, which it takes for a keyword.
_COLUMN = re.compile(rf"\b(?!{_RESERVED.pattern}|zq\d)[a-z]+(?=\s*,|\s+as\b)", re.I)
_STAND_IN = re.compile(r"/\*zq\d+qz\*/|'zq\d+qz'|(?:--)?zq\d+qz")
_TOKEN = re.compile(r"[\w@$]+|[-+*/<>=~!#%^&|?:]+|\S")
_STRINGS_IN_A_ROW = re.compile(r"' '")  # whether a line break parts them matters to PostgreSQL


def formatted(script: str, syntax: Syntax) -> str:
    """A statement that cannot be laid out safely stays as it is."""
    pieces, done = [], 0
    for statement in statements(script, syntax):
        text, words = statement.text, statement.words
        is_plain = ";" not in words and not _STRINGS_IN_A_ROW.search(words)
        if is_plain and len(text) <= LONGEST_STATEMENT:
            text = _laid_out(text, syntax)
        between = script[done : statement.start]
        if done and between.strip() == ";":  # a comment before it must not swallow it
            between = "\n;\n\n" if "\n" in between.partition(";")[0] else ";\n\n"
        pieces += [between, text]
        done = statement.start + len(statement.text)
    return "".join([*pieces, script[done:]]).strip() + "\n"


def _laid_out(sql: str, syntax: Syntax) -> str:
    import sqlparse  # type: ignore[import-untyped,unused-ignore]

    kept: dict[str, str] = {}

    def stand_in(text: str, shape: str) -> str:
        kept[mark := shape.format(f"zq{len(kept)}qz")] = text
        return mark

    plain = ""
    for kind, start, end in syntax.spans(sql):
        text = sql[start:end]
        if kind == "code":
            text = _KEPT_WHOLE.sub(lambda found: stand_in(found[0], "{}"), text)
            text = _COLUMN.sub(lambda found: stand_in(found[0], "{}"), text)
            plain += _RESERVED.sub(
                lambda found: found[0].upper(), re.sub(r"(?i)\b(as)\s+", r"\1 ", text)
            )
        elif kind == "comment":
            plain += stand_in(text, "/*{}*/" if text.startswith("/*") else "--{}")
        else:
            plain += stand_in(text, "'{}'")
    try:
        laid_out: str = sqlparse.format(plain, reindent=True).strip()
    except sqlparse.exceptions.SQLParseError:
        return sql
    tidy = "\n".join(line.rstrip() for line in laid_out.split("\n") if line.strip())
    result = _STAND_IN.sub(lambda found: kept.get(found[0], found[0]), tidy)
    return result if _tokens(result, syntax) == _tokens(sql, syntax) else sql


def _tokens(sql: str, syntax: Syntax) -> list[str]:
    tokens: list[str] = []
    for kind, start, end in syntax.spans(sql):
        text = sql[start:end]
        tokens += _TOKEN.findall(text.lower()) if kind == "code" else [text]
    return tokens

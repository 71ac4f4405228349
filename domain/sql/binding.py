"""Parameters in SQL. Each becomes a value that is handed to the driver beside the statement.

`:name` is text. `${name}` is still there only if its value came from outside the definition: bare,
it is a number or text; in a string, that whole string is handed over with the value in it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from domain.kernel.errors import Invalid, Problem
from domain.parameters.placeholders import NAME, Placeholder, filled, placeholders_in, unwrapped
from domain.sql.syntax import Span, Syntax

Value = str | int | Decimal

# Not a cast, a slice, a label, or a key in a literal.
_NAMED = rf"(?<![\w:'\")\]`]):(?P<named>{NAME.pattern})(?![\w$])"
_PARAMETER = re.compile(rf"{_NAMED}|(?<!\{{literal:)\$\{{(?P<bare>{NAME.pattern})\}}")
_CERTAIN = re.compile(rf"[\[\]{{}}]|{_NAMED}(?!\.)")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?P<fraction>\.[0-9]{1,18})?")
_LONG_NUMBER = re.compile(r"-?(?!(?:\.?[0-9]){39})(?:0|[1-9][0-9]*)(?P<fraction>\.[0-9]+)?")
_TAKES_A_COUNT = re.compile(r"\b(?:limit|offset|fetch\s+(?:first|next))\s+$", re.I)
_TYPED_LITERAL = re.compile(r"\b(date|time|timestamp|timestamptz)\s+$", re.I)
_JOINS_ON = re.compile(r"[\w'\"`$.@&]")
_LOOK_BACK = 40


class Argument(NamedTuple):
    start: int
    end: int
    value: Value
    cast_to: str | None = None


class Bound(NamedTuple):
    sql: str
    arguments: tuple[Value, ...] | dict[str, Value]


def bind(code: str, syntax: Syntax, values: Mapping[str, str], style: str) -> Bound:
    """`style` is a DB-API paramstyle. With no arguments, the code is as it was written."""
    found = list(arguments(code, syntax, values))
    if not found:
        return Bound(unwrapped(code), ())
    percent = "%%" if style in ("format", "pyformat") else "%"
    pieces, done = [], 0
    for number, argument in enumerate(found, 1):
        marker = _MARKERS[style].format(number)
        if argument.cast_to:
            marker = f"CAST({marker} AS {argument.cast_to})"
        pieces += [code[done : argument.start].replace("%", percent), marker]
        done = argument.end
    sql = unwrapped("".join([*pieces, code[done:].replace("%", percent)]))
    if style in ("named", "pyformat"):
        return Bound(sql, {f"p{n}": argument.value for n, argument in enumerate(found, 1)})
    return Bound(sql, tuple(argument.value for argument in found))


def pasted(code: str, found: Sequence[Argument], literals: Iterable[str]) -> str:
    """For an engine whose own parameters cannot stand everywhere that a value can."""
    pieces, done = [], 0
    for argument, literal in zip(found, literals, strict=True):
        pieces += [unwrapped(code[done : argument.start]), literal]
        done = argument.end
    return "".join([*pieces, unwrapped(code[done:])])


_MARKERS = {
    "qmark": "?",
    "format": "%s",
    "pyformat": "%(p{})s",
    "named": ":p{}",
    "numeric": ":{}",
    "numeric_dollar": "${}",
}


def arguments(code: str, syntax: Syntax, values: Mapping[str, str]) -> Iterator[Argument]:
    """Raises Invalid where a value could not stay data."""
    for span in syntax.spans(code):
        if span.kind == "code":
            yield from _in_code(code, span, syntax, values)
        elif span.kind != "comment":
            inside = placeholders_in(code, span.start, span.end)
            if used := next((found for found in inside if found.text in values), None):
                yield _string(code, span, syntax, used, values)


def named_parameters(code: str, syntax: Syntax) -> list[str]:
    """Each `:name` that can be nothing else: so not in brackets, and not a trigger's `:new.x`."""
    names, depth = dict[str, None](), 0
    for found in _CERTAIN.finditer(syntax.bare(code)) if ":" in code else ():
        if not found["named"]:
            depth += 1 if found[0] in "[{" else -1
        elif depth <= 0:
            names[found["named"]] = None
    return list(names)


def _in_code(
    code: str, span: Span, syntax: Syntax, values: Mapping[str, str]
) -> Iterator[Argument]:
    numbers = _LONG_NUMBER if syntax.long_numbers else _NUMBER
    for found in _PARAMETER.finditer(code, span.start, span.end):
        if (name := found["named"] or found["bare"]) not in values:
            continue
        start, end = found.span()
        before = code[max(start - _LOOK_BACK, 0) : start]
        if found["bare"] and _JOINS_ON.search(before[-1:] + code[end : end + 1]):
            raise _refusal(name, "is joined to a name, a number or a quote")
        may_be_number = found["bare"] or _TAKES_A_COUNT.search(before)
        if may_be_number and (number := numbers.fullmatch(values[name])):
            is_int = not number["fraction"] and abs(int(number[0])) < 2**63
            yield Argument(start, end, (int if is_int else Decimal)(number[0]))
        else:
            yield _text(code, span.start, start, end, values[name])


def _string(
    code: str, span: Span, syntax: Syntax, used: Placeholder, values: Mapping[str, str]
) -> Argument:
    literal = code[span.start : span.end]
    quote = literal[0]
    if span.kind != "string":
        place = "a quoted name" if span.kind == "name" else "dollar quotes"
        raise _refusal(used.text, f"stands in {place}")
    if quote in "eErR" or _JOINS_ON.match(code[max(span.start - 1, 0) : span.start]):
        raise _refusal(used.text, "stands in a string with a prefix")
    if syntax.backslashes and "\\" in literal:
        raise _refusal(used.text, "stands in a string with a backslash")
    if literal.count(quote) % 2:
        raise _refusal(used.text, "stands in a string that is never closed")
    text = literal[1:-1].replace(quote * 2, quote)
    line_start = code.rfind("\n", max(span.start - _LOOK_BACK, 0), span.start) + 1
    return _text(code, line_start, span.start, span.end, filled(text, values))


def _text(code: str, earliest: int, start: int, end: int, value: str) -> Argument:
    """`DATE '…'` takes only a literal, so it becomes a cast."""
    if typed := _TYPED_LITERAL.search(code, max(start - _LOOK_BACK, earliest), start):
        return Argument(typed.start(), end, value, typed[1])
    return Argument(start, end, value)


def _refusal(name: str, why: str) -> Invalid:
    message = (
        f"${{{name}}} {why}, and its value comes from outside the task, so it must stay data. "
        f"Write :{name} where SQL takes a value."
    )
    return Invalid(Problem(message, ("code",)))

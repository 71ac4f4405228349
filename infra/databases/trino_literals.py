"""Values as Trino's literals, each of the type that its place needs.

Trino never turns text into a date or a number, and a value's looks do not settle it: many a
partition column holds its days as text. So we ask Trino which literal it would accept.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from domain.sql.binding import Argument, pasted

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_MOMENT = re.compile(rf"({_DAY})[T ]({_CLOCK}(?: ?(?:Z|[+-]\d\d:\d\d| [A-Za-z][\w/+-]*))?)", re.A)
# A typed literal takes its precision from its text, where a cast would round.
_READINGS = {
    r"-?\d{1,18}": r" \g<0>",
    r"-?\d{19,}|-?\d+\.\d+": r"DECIMAL '\g<0>'",
    r"-?\d+(\.\d+)?[eE][+-]?\d+": r"DOUBLE '\g<0>'",
    r"(?i)true|false": r"\g<0>",
    _DAY: r"DATE '\g<0>'",
    r"(\d{4})(\d\d)(\d\d)": r"DATE '\1-\2-\3'",
    r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)": r"TIMESTAMP '\1-\2-\3 \4:\5:\6'",
    _MOMENT.pattern: r"TIMESTAMP '\1 \2'",
    _CLOCK: r"TIME '\g<0>'",
    r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}": r"UUID '\g<0>'",
}
_CAUSED_BY_NULL = ("SYNTAX_ERROR", "AMBIGUOUS_FUNCTION_CALL", "COLUMN_TYPE_UNKNOWN")


class Objection(NamedTuple):
    name: str
    message: str


def with_literals(
    code: str, arguments: Sequence[Argument], objection_to: Callable[[str], Objection | None]
) -> str:
    """Text stays text wherever it can. If no types would do, Trino's error says why."""
    choices = [list(_literals(argument)) for argument in arguments]
    plain = [literals[0] for literals in choices]
    undecided = [at for at, literals in enumerate(choices) if literals[1:]]
    # So that an error keeps its position while other literals change.
    widths = [max(map(len, ["NULL", *literals])) for literals in choices]

    def check(literals: list[str]) -> Objection | None:
        return objection_to(pasted(code, arguments, map(str.ljust, literals, widths)))

    if not (undecided and check(plain)):
        return pasted(code, arguments, plain)
    # NULL has every type, so each value can be tried while the others are left open.
    chosen = ["NULL" if at in undecided else literal for at, literal in enumerate(plain)]
    standing = check(chosen)
    while undecided:
        trials = [(at, literal) for at in undecided for literal in choices[at]]
        for at, literal in trials:
            found = check(tried := [*chosen[:at], literal, *chosen[at + 1 :]])
            if not found or (standing and found != standing and found.name in _CAUSED_BY_NULL):
                chosen, standing = tried, found
                undecided.remove(at)
                break
        else:
            break
    for at in undecided:
        chosen[at] = plain[at]
    return pasted(code, arguments, chosen)


def _literals(argument: Argument) -> Iterator[str]:
    value = argument.value
    if not isinstance(value, str):
        yield f"DECIMAL '{value:f}'" if isinstance(value, Decimal) else f" {value}"
    elif argument.cast_to:
        moment = _MOMENT.fullmatch(value)
        yield f"{argument.cast_to} {_quoted(' '.join(moment.groups()) if moment else value)}"
    else:
        yield _quoted(value)
        for shape, literal in _READINGS.items():
            if found := re.fullmatch(shape, value, re.A):
                yield found.expand(literal)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

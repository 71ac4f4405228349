"""Parameters as they are written, and their values for one instance."""

import re
from collections.abc import Mapping, Sized
from datetime import date
from functools import lru_cache
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from domain.parameters.dates import Moment, date_expression, date_problem, formatted
from domain.parameters.misspellings import looks_like_date
from domain.parameters.placeholders import NAME, PLACEHOLDER, unwrapped
from domain.schedules.clocks import DAY, to_datetime, to_seconds
from domain.schedules.spelling import shown
from domain.schedules.timetable import Timetable

__all__ = ["BUILT_INS", "Moment", "ParamName", "Params", "Values", "built_ins", "resolve"]

BUILT_INS = ("bizdate", "cyctime", "scheduled_at", "task_name", "task_id", "instance_id", "attempt")

RESERVED_PREFIX = "FLOWLEDGER_"
FAILED, FAILURES = "FLOWLEDGER_FAILED", "FLOWLEDGER_FAILURES"  # what a handler is told
MAX_NAME_LENGTH = 128
MAX_PARAMS = 200
# Linux refuses an environment variable of 128 KiB.
MAX_VALUE_BYTES = 64 * 1024
MAX_TOTAL_BYTES = 128 * 1024

_ID = re.compile("(task|instance)_[0-9a-f]{20}")


def _checked_name(name: str) -> str:
    if len(name) > MAX_NAME_LENGTH:
        raise ValueError(f"A parameter's name has at most {MAX_NAME_LENGTH} characters.")
    if not NAME.fullmatch(name):
        guess = re.sub(r"[-. ]+", "_", name.strip("${} "))
        hint = f" Did you mean {guess!r}?" if NAME.fullmatch(guess) else ""
        raise ValueError(
            f"{shown(name)} cannot name an environment variable. "
            f"Use A-Z, a-z, digits and '_', with no digit first.{hint}"
        )
    if name.startswith(RESERVED_PREFIX):
        raise ValueError(f"Names that start with {RESERVED_PREFIX} are reserved. Rename {name!r}.")
    return name


def _as_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int | float | date):
        raise ValueError('A value is text, a number or a boolean. Quote it; "" is the empty one.')
    text = value.isoformat() if isinstance(value, date) else str(value)
    if re.search("[\0\ud800-\udfff]", text):
        raise ValueError("A value cannot hold a NUL character, or half of a surrogate pair.")
    if len(text.encode()) > MAX_VALUE_BYTES:
        raise ValueError(f"A value has at most {MAX_VALUE_BYTES // 1024} KiB.")
    return text


def _with_checked_dates(value: str) -> str:
    for text in dict.fromkeys(PLACEHOLDER.findall(value)):
        if looks_like_date(text) and (problem := date_problem(text)):
            raise ValueError(problem)
    return value


def as_map(written: object) -> object:
    if isinstance(written, str):
        written = _read_assignments(written)
    if isinstance(written, Mapping):
        check_count(written)
    return written


def check_count(values: Sized) -> None:
    if len(values) > MAX_PARAMS:
        raise ValueError(f"There can be at most {MAX_PARAMS} parameters.")


def _read_assignments(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in filter(str.strip, re.split(r"[;\n]", text)):
        name, equals, value = (part.strip() for part in assignment.partition("="))
        if not equals:
            raise ValueError(
                f"{shown(name)} has no '='. Write a=1; b=2, or use a map if a value holds ';'."
            )
        if name in values:
            raise ValueError(f"The parameter {shown(name)} is given twice.")
        values[name] = value
    return values


def within_total(values: dict[str, str]) -> dict[str, str]:
    if sum(len(name) + len(value.encode()) for name, value in values.items()) > MAX_TOTAL_BYTES:
        raise ValueError(f"Together, parameters have at most {MAX_TOTAL_BYTES // 1024} KiB.")
    return values


ParamName = Annotated[str, AfterValidator(_checked_name)]
Text = Annotated[str, BeforeValidator(_as_text, json_schema_input_type=str | float | bool)]
DeclaredText = Annotated[Text, AfterValidator(_with_checked_dates)]
_MAP_OR_TEXT = BeforeValidator(as_map, json_schema_input_type=dict[str, str | float | bool] | str)

Params = Annotated[
    dict[ParamName, DeclaredText],
    _MAP_OR_TEXT,
    AfterValidator(within_total),
]
"""Plain values for a definition. A value may hold date expressions and built-ins."""

Values = Annotated[dict[ParamName, Text], _MAP_OR_TEXT, AfterValidator(within_total)]
"""From outside the definition. A value is data, and nothing in it is replaced."""


def built_ins(
    moment: Moment, *, task_name: str, task_id: str, instance_id: str, attempt: int
) -> dict[str, str]:
    return {
        **_times(moment.timetable, to_seconds(moment.at)),
        "task_name": task_name,
        "task_id": task_id,
        "instance_id": instance_id,
        "attempt": str(attempt),
    }


def unchanged_built_ins(started: Mapping[str, Any]) -> set[str]:
    """Those in the data of an attempt's event that say no more than the rest of it does.

    A parameter of the same name takes a built-in's place, so the name alone shows nothing.
    """
    params, tick = started["params"], started["scheduled_at"]
    same = {
        "task_name": started["task"],
        "attempt": str(started["attempt"]),
        "scheduled_at": f"{tick[:19]}Z",
    }
    return {
        *(name for name in same if params.get(name) == same[name]),
        *(name for name in ("task_id", "instance_id") if _ID.fullmatch(params.get(name, ""))),
        *(name for name in ("bizdate", "cyctime") if _is_near(params.get(name, ""), tick)),
    }


def _is_near(digits: str, tick: str) -> bool:
    """Whether, in some time zone, it is of the tick's day or the one before."""
    try:
        apart = date.fromisoformat(digits[:8]) - date.fromisoformat(tick[:10])
    except ValueError:
        return False
    return digits.isdigit() and len(digits) in (8, 14) and -2 <= apart.days <= 1


@lru_cache(maxsize=256)
def _times(timetable: Timetable, tick: int) -> dict[str, str]:
    wall = timetable.clock.wall(tick)
    return {
        "bizdate": formatted("yyyyMMdd", wall - DAY),
        "cyctime": formatted("yyyyMMddHHmmss", wall),
        "scheduled_at": f"{to_datetime(tick):%Y-%m-%dT%H:%M:%SZ}",
    }


def resolve(
    declared: Mapping[str, str],
    outside: Mapping[str, str],
    built_in: Mapping[str, str],
    moment: Moment,
) -> dict[str, str]:
    """Every parameter's value. Outside values win over declared ones, and those over built-ins.

    A declared value is pasted into code, so it never takes in another parameter: that one's value
    could have come from outside.
    """

    def fill(placeholder: re.Match[str]) -> str:
        text = placeholder[1]
        if text in built_in:
            return built_in[text]
        expression = date_expression(text)
        return expression.evaluate(moment) if expression else placeholder[0]

    filled = {name: unwrapped(PLACEHOLDER.sub(fill, value)) for name, value in declared.items()}
    return {**built_in, **filled, **outside}

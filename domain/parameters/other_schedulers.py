"""Placeholders as other schedulers spell them, which nothing here would fill."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from domain.parameters.dates import date_expression
from domain.parameters.misspellings import looks_like_date, respelled
from domain.parameters.placeholders import NAME

_WRITTEN = re.compile(
    r"\$\[(?P<square>[^$\[\]\n]{1,200})\]|\{\{(?P<double>[^{}\n]{1,200})\}\}"
    r"|\$\{(?P<curly>[^${}\n]{1,200})\}"
)
_A_DATE = "a date expression, such as ${yyyy-MM-dd-1d}"
_A_PARAMETER = "${name}, and declare it in params or inputs"

_IN_CURLY_BRACES = {
    r"(system\.biz\.date|bdp\.system\.bizdate)$": "${bizdate}",
    r"system\.biz\.curdate$": "${yyyyMMdd}",
    r"(system\.datetime|bdp\.system\.cyctime)$": "${cyctime}",
    r"system\.task\.instance\.id$": "${instance_id}",
    r"system\.task\.definition\.name$": "${task_name}",
    r"(system\.(biz|task|workflow|project)|bdp\.system|azkaban)\.|(coord|wf):\w+\(": _A_PARAMETER,
}
_IN_DOUBLE_BRACES = {
    r"ds$": "${yyyy-MM-dd}",
    r"ds_nodash$": "${yyyyMMdd}",
    r"(yesterday|prev)_ds$": "${yyyy-MM-dd-1d}",
    r"(yesterday|prev)_ds_nodash$": "${yyyyMMdd-1d}",
    r"(tomorrow|next)_ds$": "${yyyy-MM-dd+1d}",
    r"(tomorrow|next)_ds_nodash$": "${yyyyMMdd+1d}",
    r"(ts|(execution|logical)_date|workflow\.scheduledTime)$": "${scheduled_at}",
    r"(ti|task_instance)\.try_number$": "${attempt}",
    r"(task|ti|task_instance)\.task_id$": "${task_name}",
    r"(run_id|task_instance_key_str)$": "${instance_id}",
    r"(ds|ts)(_nodash\w*)? *(\||\[|$)|((prev|next)_)?(execution_date|logical_date|data_interval_)"
    r"|macros\.|trigger\.date|execution\.startDate|job\.(start_time|trigger\.time)": _A_DATE,
    r"(params|dag_run|dag|conn|ti|task_instance)[.\[]|var\.(value|json)\."
    r"|(inputs|workflow|job)\.parameters\.": _A_PARAMETER,
}
_PARAMETER = re.compile(r"(?:(?:params|inputs|var\.value|\w+\.parameters)\.)?(\w+)")


class Foreign(NamedTuple):
    start: int
    end: int
    ours: str


def foreign_placeholders(
    code: str, known: Collection[str], assigned: Collection[str]
) -> Iterator[Foreign]:
    """`assigned` are the code's own variables, which may have any name."""
    filled = {*re.findall(r"\$\{?(\w+)", code)}
    for found in _WRITTEN.finditer(code):
        text = found[found.lastindex or 0].strip(" -" if found["double"] else " ")
        if (name := NAME.search(text)) is None or name[0] in assigned:
            continue
        if found["square"]:
            ours = None if name[0] in known else _for_square_brackets(text)
        elif found["curly"]:
            ours = _looked_up(text, _IN_CURLY_BRACES)
        elif text in known and text in filled:  # as in sed "s/{{day}}/${day}/"
            ours = None
        elif (parameter := _PARAMETER.fullmatch(text)) and parameter[1] in known:
            ours = f"${{{parameter[1]}}}"
        else:
            ours = _looked_up(text, _IN_DOUBLE_BRACES)
        if ours:
            yield Foreign(*found.span(), ours)


def _looked_up(text: str, spellings: dict[str, str]) -> str | None:
    return next((ours for theirs, ours in spellings.items() if re.match(theirs, text)), None)


def _for_square_brackets(text: str) -> str | None:
    if not (looks_like_date(text) or re.search(r"(?i)\(.*yyyy", text)):
        return None
    # They count an offset in days, so an hour is 1/24.
    text = re.sub(r"(?<=\d)/24$", "H", re.sub(r"(?<=\d)/24/60$", "m", text))
    guess = respelled(re.sub(r"([+-]\d+)$", r"\1d", text))
    return f"${{{guess}}}" if date_expression(guess) else _A_DATE

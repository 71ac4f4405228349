"""Calendars: the local dates on which schedules may run."""

import re
from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from domain.kernel.model import Written
from domain.schedules.clocks import FIRST_DAY, LAST_DAY, day_number
from domain.schedules.spelling import read_date, shown

MAX_CALENDAR_ENTRIES = 2000
ALWAYS_OPEN = (FIRST_DAY, LAST_DAY + 1)

_RANGE_MARK = re.compile(r"\.\.| to ")


def _read_dates(value: object) -> str:
    """One spelling for a date or a range, which may also come as a pair or as `{from, to}`."""
    if isinstance(value, Mapping):
        ends = [value["from"], value["to"]] if value.keys() == {"from", "to"} else []
    else:
        ends = list(value) if isinstance(value, list | tuple) else _RANGE_MARK.split(str(value))
    if len(ends) not in (1, 2):
        raise ValueError(f"{shown(value)} is not a range. Write it like 2027-10-01..2027-10-07.")
    first, last = read_date(ends[0]), read_date(ends[-1])
    if last < first:
        raise ValueError(f"The range ends before it starts. Did you mean {last}..{first}?")
    return str(first) if first == last else f"{first}..{last}"


Dates = Annotated[
    str,
    BeforeValidator(_read_dates),
    WithJsonSchema({"type": "string", "examples": ["2027-01-01", "2027-10-01..2027-10-07"]}),
]


class Calendar(Written):
    """The only dates to run on, or dates to skip. A range includes both ends."""

    run_on: tuple[Dates, ...] | None = Field(None, max_length=MAX_CALENDAR_ENTRIES)
    skip: tuple[Dates, ...] | None = Field(None, max_length=MAX_CALENDAR_ENTRIES)

    @model_validator(mode="after")
    def _has_one_list(self) -> Self:
        if (self.run_on is None) == (self.skip is None):
            raise ValueError("A calendar has either 'run_on' or 'skip'. Give exactly one.")
        return self


@lru_cache(maxsize=256)
def open_days(calendar: Calendar) -> tuple[int, ...]:
    """Ascending day numbers, at which running is in turn switched on and off."""
    switches: list[int] = []
    for entry in sorted(calendar.run_on or calendar.skip or ()):
        first, last = (day_number(date.fromisoformat(end)) for end in (entry[:10], entry[-10:]))
        first, last = max(first, FIRST_DAY), min(last, LAST_DAY)
        if first > last:
            continue
        if switches and first <= switches[-1]:
            switches[-1] = max(switches[-1], last + 1)
        else:
            switches += [first, last + 1]
    return tuple(switches if calendar.skip is None else sorted({*switches} ^ {*ALWAYS_OPEN}))

"""The window that is counted in units from a tick, such as yesterday or the last three hours."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field, ValidationInfo, field_validator

from domain.kernel.model import Written
from domain.schedules.clocks import (
    HOUR,
    MINUTE,
    Clock,
    day_number,
    to_date,
    to_datetime,
    to_seconds,
)
from domain.schedules.spelling import read_choice, shown, whole_number
from domain.schedules.units import first_day

FURTHEST = {"minute": 44_640, "hour": 8784, "day": 3660, "week": 530, "month": 120, "year": 10}
"""How many of each unit a range may reach from its tick."""

_ELAPSED = {"minute": MINUTE, "hour": HOUR}


class Range(Written):
    """Whole units, both ends included. Unit 0 holds the tick, and -1 is the one before."""

    model_config = ConfigDict(validate_by_name=True)

    unit: Literal["minute", "hour", "day", "week", "month", "year"]
    first: int = Field(alias="from")
    last: int = Field(alias="to")

    @field_validator("unit", mode="before")
    @classmethod
    def _read_unit(cls, value: object) -> str:
        return read_choice(value, list(FURTHEST), "unit")

    @field_validator("first", "last", mode="before")
    @classmethod
    def _read_count(cls, value: object, info: ValidationInfo) -> int:
        if (count := whole_number(value)) is None:
            raise ValueError(f"{shown(value)} is not a whole number, such as -1 or 0.")
        if (unit := info.data.get("unit")) and abs(count) > FURTHEST[unit]:
            raise ValueError(f"A range reaches at most {FURTHEST[unit]} {unit}s either way.")
        if (first := info.data.get("first", count)) > count:
            raise ValueError(f"The range runs backward. Did you mean from: {count}, to: {first}?")
        return count

    def around(self, tick: datetime, clock: Clock) -> tuple[datetime, datetime]:
        """Its first and last second."""
        instant, counts = to_seconds(tick), (self.first, self.last + 1)
        if length := _ELAPSED.get(self.unit):
            origin = instant - clock.wall(instant) % length
            start, end = (origin + count * length for count in counts)
        else:
            day = to_date(clock.day(instant))
            start, end = (clock.midnight(day_number(first_day(day, self.unit, n))) for n in counts)
        return to_datetime(start), to_datetime(end - 1)

"""Which days of a month a schedule picks.

croniter answers this, and only this. It is given plain lists, on a clock that never changes,
because it misreads some ranges and steps, and fires twice in a repeated hour.
"""

from calendar import monthrange
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from croniter import croniter


class DayRule(NamedTuple):
    """Picks the days that match `numbers` or `weekdays`; with neither, every day."""

    numbers: tuple[int, ...] = ()
    """Days of the month. -1 is the last, -2 the one before it."""
    to_nearest_weekday: bool = False
    weekdays: tuple[str, ...] = ()
    """As croniter writes them: `5` is Friday, `5#3` the third Friday, and `L5` the last."""

    def days_in(self, year: int, month: int) -> tuple[int, ...]:
        return _picked(self, monthrange(year, month))


EVERY_DAY = DayRule()

SAMPLE_YEARS = range(2000, 2028)
"""Between them, these start each month on every weekday, in leap years and in others."""

# A rule sees only a month's first weekday and its length, so 28 answers serve for all time.
_SAMPLE_MONTHS: dict[tuple[int, int], datetime] = {
    monthrange(year, month): datetime(year, month, 1, tzinfo=UTC)
    for year in SAMPLE_YEARS
    for month in range(1, 13)
}


@lru_cache(maxsize=16_384)
def _picked(rule: DayRule, shape: tuple[int, int]) -> tuple[int, ...]:
    days = range(1, shape[1] + 1)
    if not rule.numbers and not rule.weekdays:
        return tuple(days)
    picked = {days[n - 1 if n > 0 else n] for n in rule.numbers if abs(n) <= len(days)}
    if rule.to_nearest_weekday:
        picked = {day for n in picked for day in _matches(f"{n}W * *", shape)}
    for weekday in rule.weekdays:
        picked.update(_matches(f"* * {weekday}", shape))
    return tuple(sorted(picked))


@lru_cache(maxsize=4096)
def _matches(day_fields: str, shape: tuple[int, int]) -> tuple[int, ...]:
    first = _SAMPLE_MONTHS[shape]
    matches = croniter(f"0 0 {day_fields}", first - timedelta(seconds=1)).all_next(datetime)
    end = first + timedelta(days=shape[1])
    return tuple(match.day for match in takewhile(lambda match: match < end, matches))

"""Days, weeks, months, quarters and years, as runs of dates. Weeks start on Monday."""

from calendar import monthrange
from datetime import date, timedelta

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
_DAYS_IN = {"day": 1, "week": 7}


def shifted(day: date, unit: str, count: int) -> date:
    """`count` units later. A day that the month lacks becomes its last."""
    if unit in _DAYS_IN:
        return day + timedelta(days=count * _DAYS_IN[unit])
    year, month = divmod(day.year * 12 + day.month - 1 + count * _MONTHS_IN[unit], 12)
    return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1]))


def first_day(day: date, unit: str, later: int = 0) -> date:
    """The first date of the unit that holds `day`, or of the one `later` units on."""
    if unit in _DAYS_IN:
        first = day - timedelta(days=day.weekday() % _DAYS_IN[unit])
    else:
        first = date(day.year, day.month - (day.month - 1) % _MONTHS_IN[unit], 1)
    return shifted(first, unit, later)

"""The pattern that each cycle stands for."""

from functools import lru_cache

from domain.schedules.clocks import DAY, HOUR, MINUTE, to_date
from domain.schedules.cron import read_cron
from domain.schedules.definition import Schedule
from domain.schedules.months import DayRule
from domain.schedules.patterns import Days, Pattern, Times
from domain.schedules.spelling import WEEKDAYS, position_of, read_time


def recurring(schedule: Schedule) -> Pattern:
    if schedule.cron is not None:
        return read_cron(schedule.cron)
    if schedule.cycle in ("minute", "hour"):
        unit = HOUR if schedule.cycle == "hour" else MINUTE
        return _through_the_day(unit, schedule.every or 1, schedule.minute or 0, schedule.between)
    rule = _day_rule(schedule)
    days = Days(rule, tuple(sorted(schedule.months))) if schedule.months else Days(rule)
    return Pattern(days, Times.only(_second_of_day(schedule.at or "00:00")))


def only_at(wall: int) -> Pattern:
    day = to_date(wall // DAY)
    return Pattern(Days(DayRule((day.day,)), (day.month,), (day.year,)), Times.only(wall % DAY))


@lru_cache(maxsize=1024)
def _through_the_day(
    unit: int, every: int, minute: int, between: tuple[str, str] | None
) -> Pattern:
    first, last = map(_second_of_day, between or ("00:00", "23:59"))
    origin = first - first % unit + minute * MINUTE
    minutes = tuple(t // MINUTE for t in range(origin, last + 1, every * unit) if t >= first)
    # With no time of day, a search would visit every day in vain.
    return Pattern(Days() if minutes else Days(years=()), Times(minutes), unit, every)


def _day_rule(schedule: Schedule) -> DayRule:
    days = schedule.days or ()
    if schedule.cycle == "week":
        return DayRule(weekdays=tuple(sorted(str(position_of(day, WEEKDAYS)) for day in days)))
    return DayRule(tuple(sorted(-1 if day == "last" else int(day) for day in days)))


def _second_of_day(text: str) -> int:
    time = read_time(text)
    return time.hour * HOUR + time.minute * MINUTE + time.second

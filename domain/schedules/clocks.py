"""A zone's clock, in whole seconds.

An *instant* counts seconds since 1970 in UTC, and a *wall* time counts them as the local clock
shows them. Integers keep the two apart from `datetime`, whose arithmetic and comparisons ignore
clock changes within one zone.
"""

from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

SECOND, MINUTE, HOUR, DAY = 1, 60, 3600, 86_400
YEARS = range(1970, 2200)
"""The years in which schedules fire. The bound is what ends a search that can find nothing."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_ORDINAL = _EPOCH.toordinal()
_ONE_SECOND = timedelta(seconds=1)


def to_seconds(moment: datetime) -> int:
    return (moment - _EPOCH) // _ONE_SECOND


def to_seconds_up(moment: datetime) -> int:
    return -((_EPOCH - moment) // _ONE_SECOND)


def to_datetime(seconds: int) -> datetime:
    return _EPOCH + timedelta(0, seconds)


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH_ORDINAL


def to_date(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


FIRST_DAY = day_number(date(YEARS[0], 1, 1))
LAST_DAY = day_number(date(YEARS[-1], 12, 31))


class Offsets(NamedTuple):
    """The offsets from UTC on either side of a clock change. With no change, they are equal."""

    before: int
    after: int
    change: int

    @property
    def steady(self) -> bool:
        return self.before == self.after

    def at(self, instant: int) -> int:
        return self.before if instant < self.change else self.after


class Clock(NamedTuple):
    zone: tzinfo

    def offsets_near(self, seconds: int) -> Offsets:
        """Holds for two days either way, so `seconds` may be an instant or a wall time."""
        return _offsets_near(self.zone, seconds // DAY)

    def wall(self, instant: int) -> int:
        return instant + self.offsets_near(instant).at(instant)

    def day(self, instant: int) -> int:
        return self.wall(instant) // DAY

    def furthest_wall(self, instant: int) -> int:
        """The highest time shown so far, which stands still while an hour is repeated."""
        before, after, change = self.offsets_near(instant)
        if instant < change:
            return instant + before
        return max(instant + after, change + before - 1)

    def reaches(self, wall: int, since: int | None = None) -> int:
        """The first instant at which the clock shows this time, or jumps over it."""
        before, after, change = self.offsets_near(wall)
        if wall - before < change and (since is None or since < change):
            return wall - before
        return max(wall - after, change)

    def midnight(self, day: int) -> int:
        return self.reaches(day * DAY)

    def rounded_down(self, instant: int, unit: int) -> int:
        """When the clock last showed a whole `unit`, or jumped over one."""
        wall = self.wall(instant)
        whole, start = wall - wall % unit, instant - wall % unit
        return start if self.wall(start) == whole else self.reaches(whole)


@lru_cache(maxsize=4096)
def _offsets_near(zone: tzinfo, day: int) -> Offsets:
    # zoneinfo does not list its changes, so one is found by bisection. No zone has two so close.
    def offset(instant: int) -> int:
        return (to_datetime(instant).astimezone(zone).utcoffset() or timedelta()) // _ONE_SECOND

    day = min(max(day, _FIRST_KNOWN_DAY), _LAST_KNOWN_DAY)
    early, late = (day - 2) * DAY, (day + 3) * DAY
    before, after = offset(early), offset(late)
    while before != after and late - early > 1:
        middle = (early + late) // 2
        early, late = (middle, late) if offset(middle) == before else (early, middle)
    return Offsets(before, after, change=late)


# A week inside what `datetime` can hold: "until 9999-12-31" is a common way to say "for ever".
_FIRST_KNOWN_DAY = day_number(date.min) + 7
_LAST_KNOWN_DAY = day_number(date.max) - 7

"""A task's schedule as it stood at each time."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, Self

from domain.schedules.timetable import Timetable

_BEGINNING, _END = datetime.min.replace(tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
_INSTANT = timedelta(microseconds=1)


class Era(NamedTuple):
    """A timetable, and the ticks that it answers for: those after `after`, up to `until`."""

    after: datetime
    until: datetime
    timetable: Timetable

    def ticks(self, first: datetime, last: datetime) -> Iterator[datetime]:
        """Both ends included."""
        first, last = max(first, self.after + _INSTANT), min(last, self.until)
        return self.timetable.between(first, last + _INSTANT)

    def last_before(self, moment: datetime) -> datetime | None:
        tick = self.timetable.previous_tick(min(moment, self.until + _INSTANT))
        return tick if tick and tick > self.after else None


class ScheduleHistory:
    """Built from when each timetable took effect, oldest first.

    Before the first of them the current timetable holds, since a backfill would use that one.
    """

    def __init__(self, eras: Sequence[tuple[datetime, Timetable]]) -> None:
        self.current = eras[-1][1]
        self._starts = [_BEGINNING]
        self._timetables = [self.current]
        for start, timetable in eras:
            if timetable is not self._timetables[-1]:
                self._starts.append(start)
                self._timetables.append(timetable)
        self._starts.append(_END)
        self._key = (*self._starts, *self._timetables)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScheduleHistory) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @classmethod
    def always(cls, timetable: Timetable) -> Self:
        return cls([(_BEGINNING, timetable)])

    @property
    def has_changed(self) -> bool:
        return len(self._timetables) > 1

    def at(self, moment: datetime) -> Timetable:
        return self._timetables[self._place(moment)]

    def during(self, first: datetime, last: datetime) -> list[Era]:
        return [self._era(place) for place in range(self._place(first), self._place(last) + 1)]

    def back_from(self, moment: datetime) -> Iterator[Era]:
        return map(self._era, range(self._place(moment), -1, -1))

    def _place(self, moment: datetime) -> int:
        return bisect_left(self._starts, moment, 1, len(self._timetables)) - 1

    def _era(self, place: int) -> Era:
        return Era(self._starts[place], self._starts[place + 1], self._timetables[place])

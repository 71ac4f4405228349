"""The daylight-saving rule: the instants at which a pattern fires on a real clock."""

from collections.abc import Iterator

from domain.schedules.clocks import DAY, Clock
from domain.schedules.patterns import BACKWARD, FORWARD, Direction, Pattern


class Ticks:
    def __init__(self, pattern: Pattern, clock: Clock) -> None:
        self._pattern = pattern
        self._clock = clock
        self._round_the_clock = pattern.times.in_every_hour

    def seek(self, instant: int, direction: Direction) -> int | None:
        """The nearest tick at or beyond this instant."""
        if self._round_the_clock:
            return self._seek_as_shown(instant, direction)
        return self._seek_fixed_time(instant, direction)

    def between(self, first: int, last: int) -> Iterator[int]:
        while first <= last and (tick := self.seek(first, FORWARD)) is not None:
            for later in self._rest_of_day(tick):
                if later > last:
                    return
                yield later
                first = later + 1

    def _rest_of_day(self, tick: int) -> Iterator[int]:
        """This tick, and those after it that need no search, since the clock is not changing."""
        yield tick
        offsets = self._clock.offsets_near(tick)
        if offsets.steady or abs(tick - offsets.change) > DAY:
            second = (tick + offsets.at(tick)) % DAY
            for later in self._pattern.times.onward(second + 1, FORWARD):
                yield tick - second + later

    def _seek_fixed_time(self, instant: int, direction: Direction) -> int | None:
        """Each time fires once: when the clock first shows it, or jumps over it."""
        if direction == FORWARD:
            wall = self._pattern.seek(self._clock.furthest_wall(instant - 1) + 1, FORWARD)
        else:
            wall = self._pattern.seek(self._clock.furthest_wall(instant), BACKWARD)
        return None if wall is None else self._clock.reaches(wall)

    def _seek_as_shown(self, instant: int, direction: Direction) -> int | None:
        """Each time fires whenever the clock shows it: never in a gap, and twice if repeated."""
        while True:
            offsets = self._clock.offsets_near(instant)
            offset = offsets.at(instant)
            wall = self._pattern.seek(instant + offset, direction)
            change_ahead = not offsets.steady and (instant < offsets.change) == (direction > 0)
            if change_ahead and (wall is None or offsets.at(wall - offset) != offset):
                instant = offsets.change if direction == FORWARD else offsets.change - 1
            elif wall is None:
                return None
            elif abs(wall - offset - instant) > DAY:
                # The offset may differ by then, so draw near and look again.
                instant = wall - offset - direction * DAY
            else:
                return wall - offset

"""Ticks and periods, found by watching a clock for some days. It shares no code with the rules."""

from datetime import timedelta
from functools import cache
from zoneinfo import ZoneInfo

STEP = timedelta(minutes=15)
"""Every tick and clock change that the tests use falls on a quarter of an hour."""


@cache
def readings(zone, middle):
    instants = [middle + n * STEP for n in range(-6 * 96, 6 * 96)]
    return {t: t.astimezone(ZoneInfo(zone)).replace(tzinfo=None) for t in instants}


class Watched:
    def __init__(self, written, middle):
        self.written = written
        self.walls = readings(written["timezone"], middle)
        self.unit = {"minute": 1, "hour": 60}.get(written["cycle"], 1440)
        self.minutes = self._minutes()
        self.ticks = list(self._ticks())
        self.starts = sorted({self._start(tick) for tick in self.ticks})

    def _minutes(self):
        def minute(text):
            return int(text[:2]) * 60 + int(text[3:])

        if self.unit == 1440:
            return {minute(self.written["at"])}
        first, last = map(minute, self.written.get("between") or ["00:00", "23:59"])
        origin = first if self.unit == 1 else first // 60 * 60 + self.written["minute"]
        stride = self.unit * self.written["every"]
        return {m for m in range(first, last + 1) if m >= origin and (m - origin) % stride == 0}

    def _matches(self, wall):
        on_day = "days" not in self.written or f"{wall:%a}".lower() in self.written["days"]
        return on_day and wall.hour * 60 + wall.minute in self.minutes

    def _ticks(self):
        round_the_clock = len({m // 60 for m in self.minutes}) == 24
        furthest = min(self.walls.values())
        for instant, wall in self.walls.items():
            newly_passed = [furthest + n * STEP for n in range(1, (wall - furthest) // STEP + 1)]
            if any(map(self._matches, [wall] if round_the_clock else newly_passed)):
                yield instant
            furthest = max(furthest, wall)

    def _whole(self, tick):
        wall = self.walls[tick]
        return wall - timedelta(minutes=(wall.hour * 60 + wall.minute) % self.unit)

    def _start(self, tick):
        whole, start = self._whole(tick), tick
        while self.walls.get(start - STEP, whole - STEP) >= whole and (
            self.unit == 1440 or self.walls[start] != whole
        ):
            start -= STEP
        return start

    def period(self, tick):
        whole, start, end = self._whole(tick), self._start(tick), tick + STEP
        length = timedelta(minutes=self.unit * self.written.get("every", 1))
        while (
            end in self.walls
            and self.walls[end] < whole + length
            and self.walls[end].date() <= whole.date()
        ):
            end += STEP
        return start, min(end, next((later for later in self.starts if later > start), end))

    def overlapping(self, downstream, at):
        if self.unit == downstream.unit == 1440:
            day = downstream.walls[at].date()
            found = [tick for tick in self.ticks if self.walls[tick].date() == day]
            return found or [tick for tick in self.ticks if self.walls[tick].date() < day][-1:]
        start, end = downstream.period(at)
        near = [tick for tick in self.ticks if abs(tick - at) < timedelta(hours=52)]
        found = [t for t in near if (period := self.period(t))[0] < end and start < period[1]]
        return found or [tick for tick in self.ticks if tick < start][-1:]

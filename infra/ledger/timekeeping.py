"""The database's time, carried on by a clock that nobody can set."""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from domain.installation.outages import ClockFault, clock_fault

Clock = Callable[[], datetime]

# It counts a suspended machine's sleep, which on Linux the monotonic clock does not.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class _Reading(NamedTuple):
    time: datetime
    steady: float
    head: int


class Timekeeper:
    """It starts from this machine's clock, so a long shutdown is no leap.

    A `clock` stands in for the database's and the machine's, and is always believed.
    """

    def __init__(self, clock: Clock | None = None) -> None:
        self._clock = clock
        self.follow(datetime.now(UTC), head=0)

    def now(self) -> datetime:
        if self._clock:
            return self._clock().astimezone(UTC)
        last = self._last
        return last.time + timedelta(seconds=time.clock_gettime(_STEADY) - last.steady)

    def follow(self, database: datetime, head: int) -> None:
        self._last = _Reading(database, time.clock_gettime(_STEADY), head)

    def fault(self, database: datetime, head: int, head_time: datetime | None) -> ClockFault | None:
        if self._clock or head_time is None:
            return None
        return clock_fault(database, self.now(), head_time, has_grown=head != self._last.head)

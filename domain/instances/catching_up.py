"""Which of the ticks that an outage delayed are given up."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Literal

from domain.instances.cursors import tick_after
from domain.schedules.history import ScheduleHistory

LATE_AFTER = timedelta(seconds=60)


def missed_ticks(
    catch_up: Literal["all", "latest", "none"],
    history: ScheduleHistory,
    first: datetime,
    now: datetime,
) -> Iterator[datetime]:
    """From `first` on. `latest` keeps the last that is due, and `none` only if it is on time."""
    tick: datetime | None = first
    while catch_up != "all" and tick:
        following = tick_after(history, tick)
        overtaken = following is not None and following <= now
        if not overtaken and (catch_up == "latest" or now - tick <= LATE_AFTER):
            return
        yield tick
        tick = following

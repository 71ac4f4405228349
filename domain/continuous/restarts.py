"""When a continuous task, or a mirror's chore, is tried again."""

from datetime import datetime, timedelta

HALTED = 78  # EX_CONFIG: the exit status by which a continuous task says that no restart can help

FIRST_DELAY = timedelta(seconds=1)
LONGEST_DELAY = timedelta(minutes=1)
STEADY_AFTER = timedelta(minutes=5)
"""An attempt that has lasted this long ends a series of failures."""
FAILING_AFTER = 5
"""Failures in a row."""
DROP_RETRIES = 3


def is_steady(started_at: datetime | None, now: datetime) -> bool:
    return started_at is not None and now - started_at >= STEADY_AFTER


def backoff(earlier_failures: int, first: timedelta = FIRST_DELAY) -> timedelta:
    """It doubles up to a minute, unless the first is longer than that."""
    first = first or FIRST_DELAY
    return max(first, min(first * (1 << min(earlier_failures, 16)), LONGEST_DELAY))

"""How long a failed instance waits for its next attempt."""

from datetime import timedelta
from hashlib import sha256
from math import log

from domain.tasks.definition import TaskDefinition

JITTER = 0.2
LONGEST_BY_DEFAULT = timedelta(days=1)


def retry_delay(definition: TaskDefinition, failures: int, seed: str) -> timedelta:
    """After so many earlier `failures`. The jitter comes from `seed`, so the rule stays pure."""
    longest = definition.max_retry_delay
    if longest is None:
        longest = max(LONGEST_BY_DEFAULT, definition.retry_delay * (1 + JITTER))
    first, factor = min(definition.retry_delay, longest), definition.retry_backoff
    if factor == 1 or not first:
        return first
    grown = first * factor ** min(failures, log(longest / first, factor))
    # The range ends at the longest delay, so that those who have reached it still spread out.
    top = min(grown * (1 + JITTER), longest)
    bottom = max(top / (1 + JITTER), first)
    return bottom + (top - bottom) * int.from_bytes(sha256(seed.encode()).digest()[:2]) / 2**16

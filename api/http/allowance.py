"""Back-pressure for each user, so that one runaway script leaves room for everyone else."""

import time
from collections.abc import Callable

from domain.kernel.errors import TooMany

BURST_SECONDS = 5
MOST_REQUESTS_IN_HAND = 5000
MOST_BYTES_IN_HAND = 256 * 1024 * 1024
MOST_BYTES_UNREAD = 256 * 1024 * 1024


class Allowance:
    """What one user has asked of this server lately, and what is still being worked on."""

    def __init__(self, rate: float | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._rate, self._clock = rate, clock
        self._paid_until = 0.0
        self._requests = self._bytes = self._unread = 0

    def admit(self) -> None:
        if self._requests >= MOST_REQUESTS_IN_HAND:
            raise TooMany(
                f"You have {MOST_REQUESTS_IN_HAND:,} requests waiting on this server, which is "
                "the limit. Wait for some answers."
            )
        if self._rate:
            now = self._clock()
            paid_until = max(self._paid_until, now) + 1 / self._rate
            if paid_until > now + BURST_SECONDS:
                raise TooMany(
                    f"A user may send this server {self._rate:,g} requests a second. Slow down, "
                    "or have an admin raise FLOWLEDGER_RATE_LIMIT."
                )
            self._paid_until = paid_until
        self._requests += 1

    def hold(self, size: int) -> None:
        if self._bytes + size > MOST_BYTES_IN_HAND:
            raise TooMany(
                f"The bodies of your waiting requests may hold {MOST_BYTES_IN_HAND // 2**20} MiB "
                "together. Wait for some answers."
            )
        self._bytes += size

    def release(self, size: int) -> None:
        """Once for each request that was admitted, with all the bytes that it held."""
        self._requests -= 1
        self._bytes -= size

    def hold_answer(self, size: int) -> None:
        if self._unread and self._unread + size > MOST_BYTES_UNREAD:
            raise TooMany(
                f"Your open downloads and unread answers may hold {MOST_BYTES_UNREAD // 2**20} MiB "
                "of this server's memory together. Finish or close some."
            )
        self._unread += size

    def release_answer(self, size: int) -> None:
        self._unread -= size

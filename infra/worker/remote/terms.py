"""An attempt is held by a lease. Its worker renews it, and kills what it cannot renew.

A worker gives up sooner than a server does, so no second attempt starts beside a live first.
"""

from typing import NamedTuple


class Terms(NamedTuple):
    """All in seconds, as parts of the lease's length."""

    length: float

    @property
    def renew_every(self) -> float:
        return min(1.0, self.length / 6)

    @property
    def worker_gives_up_after(self) -> float:
        return self.length * 0.8

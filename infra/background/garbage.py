"""Collecting garbage in small steps, since every request waits while it runs."""

import gc

from infra.background.service import Service

INTERVAL = 2.0
STEPS_A_FULL_COLLECTION = 1800


class Garbage(Service):
    """Python collects once it has allocated more than it freed. A full cache frees as much as it
    allocates, so all of it would pass for young, and be looked through at one go.
    """

    async def run_once(self) -> float:
        _, steps, _ = gc.get_count()
        gc.collect(generation=0 if steps < STEPS_A_FULL_COLLECTION else 2)
        return INTERVAL

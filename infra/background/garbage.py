"""Collecting garbage in small steps, since every request waits while it runs."""

import gc

from infra.background.service import Service

INTERVAL = 2.0
STEPS_A_FULL_COLLECTION = 1800


class Garbage(Service):
    """Python starts a collection when allocations outnumber deallocations. A full cache frees an
    object for each that it gains, so no collection starts, the young generation grows to the size
    of the cache, and the next one is a long pause. Collecting on a timer keeps each pause short.
    """

    async def run_once(self) -> float:
        _, steps, _ = gc.get_count()
        gc.collect(generation=0 if steps < STEPS_A_FULL_COLLECTION else 2)
        return INTERVAL

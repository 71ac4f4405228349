"""Giving each look a thread, so that a slow one delays no other."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from infra.worker.running import Failed

T = TypeVar("T")

MOST_THREADS = 100_000  # one is made only while all the others are busy
AT_ONCE = 8
SLOW_SECONDS = 0.25


class Pacer:
    """A thousand waits that start together must not open a thousand connections. So a few looks
    at one place run at a time, and one that turns out slow stops counting.
    """

    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(MOST_THREADS)
        self._turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(AT_ONCE))

    async def run(self, place: str, look: Callable[[], T], seconds: float) -> T:
        """`seconds` count from its turn, and are more than `SLOW_SECONDS`."""
        async with self._turns[place]:
            looking = asyncio.get_running_loop().run_in_executor(self._threads, look)
            await asyncio.wait([looking], timeout=SLOW_SECONDS)
        try:
            async with asyncio.timeout(seconds - SLOW_SECONDS) as limit:
                return await looking
        except TimeoutError:
            if limit.expired():
                raise Failed(f"A look had no answer within {seconds:.0f} s.") from None
            raise

    def in_background(self, act: Callable[[], object]) -> None:
        self._threads.submit(act)

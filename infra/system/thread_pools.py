"""Threads that many share, and that none of them can take for itself."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Generator, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")


class FairPool:
    """Each owner has at most `each` calls in the pool. Its others wait outside, so a newcomer
    never queues behind someone's backlog.
    """

    def __init__(self, name: str, threads: int, each: int | None = None) -> None:
        self._threads = ThreadPoolExecutor(threads, name)
        self._turns = defaultdict[Hashable, asyncio.Semaphore](
            lambda: asyncio.Semaphore(each or threads)
        )

    async def run(self, owner: Hashable, function: Callable[..., T], *arguments: object) -> T:
        turn = self._turns[owner]
        await turn.acquire()
        running = asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)
        # A thread cannot be cancelled, so a caller that hangs up does not get its turn back early.
        running.add_done_callback(lambda _: turn.release())
        return await asyncio.shield(running)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


async def in_own_thread(steps: Generator[T, None, None]) -> AsyncIterator[T]:
    """A long job whose steps block. If its reader goes, it ends after the step in hand."""
    loop, thread = asyncio.get_running_loop(), ThreadPoolExecutor(1, "steps")
    try:
        while (step := await loop.run_in_executor(thread, next, steps, None)) is not None:
            yield step
    finally:
        thread.submit(steps.close)
        thread.shutdown(wait=False)

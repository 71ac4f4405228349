"""Fibers: plain functions that run on the event loop's thread, and yield to it when they wait.

They spare a short request the switch to a thread and back (docs/performance.md has the gain).
Nothing preempts a fiber, so it must call `yield_if_due` often, and make blocking calls through
`in_thread`. Outside a fiber the first does nothing, and the second is an ordinary call.

A fiber must never call the loop itself: libuv keeps data on the C stack, which greenlet swaps out.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar, cast

import psycopg
from greenlet import getcurrent, greenlet
from psycopg.abc import PQGen
from psycopg.waiting import wait_async

T = TypeVar("T")

YIELD_AFTER_SECONDS = 0.003
LOOP_ITERATIONS_A_YIELD = 8  # enough for the loop to take a request from its socket to its answer


class _Fiber(greenlet):
    yield_at = 0.0

    def wait(self, awaitable: Awaitable[T]) -> T:
        assert self.parent is not None
        result: T = self.parent.switch(awaitable)
        self.yield_at = time.monotonic() + YIELD_AFTER_SECONDS
        return result


async def run(function: Callable[..., T], *arguments: object) -> T:
    """If the task is cancelled, the error is raised inside the function, at its current wait."""
    fiber = _Fiber(function)
    fiber.yield_at = time.monotonic() + YIELD_AFTER_SECONDS
    step = fiber.switch(*arguments)
    while not fiber.dead:
        try:
            resume = partial(fiber.switch, await step)
        except BaseException as error:
            resume = partial(fiber.throw, error)
        step = resume()
    return cast(T, step)


def yield_if_due() -> None:
    """Let the loop run, if this fiber has kept it waiting for `YIELD_AFTER_SECONDS`."""
    if isinstance(fiber := getcurrent(), _Fiber) and time.monotonic() > fiber.yield_at:
        fiber.wait(_run_the_loop())


def in_thread(function: Callable[..., T], *arguments: object) -> T:
    """For a call that blocks, or that runs long without yielding."""
    if isinstance(fiber := getcurrent(), _Fiber):
        return fiber.wait(_in_new_thread(partial(copy_context().run, function, *arguments)))
    return function(*arguments)


class FiberConnection(psycopg.Connection[dict[str, Any]]):
    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        """All of psycopg's waiting goes through this method, so every query yields."""
        if isinstance(fiber := getcurrent(), _Fiber):
            return fiber.wait(wait_async(gen, self.pgconn.socket, interval=60))
        return super().wait(gen, *arguments, **options)


async def _run_the_loop() -> None:
    until = time.monotonic() + YIELD_AFTER_SECONDS
    for _ in range(LOOP_ITERATIONS_A_YIELD):
        await asyncio.sleep(0)
        if time.monotonic() > until:
            break


async def _in_new_thread(function: Callable[[], T]) -> T:
    """A shared pool could be busy for minutes, and the writer must not wait for it."""
    with ThreadPoolExecutor(1) as thread:
        return await asyncio.wrap_future(thread.submit(function))

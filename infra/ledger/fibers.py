"""Plain functions on the event loop's own thread, which give way to it whenever they wait.

A thread costs a short request a quarter of its time, mostly because its data then crosses from
one core's cache to another's. A fiber costs nothing, but nobody can interrupt it: it has to
`breathe` often, and to put `aside` what blocks. Outside a fiber, all this is an ordinary call.

A fiber must never touch the loop. libuv keeps data on the C stack, which a greenlet swaps out.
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

SECONDS_A_BREATH = 0.003
TURNS_A_BREATH = 8  # of the loop: enough to take a request from its socket to its answer


class _Fiber(greenlet):
    breath_ends = 0.0

    def wait(self, awaitable: Awaitable[T]) -> T:
        assert self.parent is not None
        result: T = self.parent.switch(awaitable)
        self.breath_ends = time.monotonic() + SECONDS_A_BREATH
        return result


async def run(function: Callable[..., T], *arguments: object) -> T:
    """A cancellation is raised in the function, where it waits."""
    fiber = _Fiber(function)
    fiber.breath_ends = time.monotonic() + SECONDS_A_BREATH
    step = fiber.switch(*arguments)
    while not fiber.dead:
        try:
            resume = partial(fiber.switch, await step)
        except BaseException as error:
            resume = partial(fiber.throw, error)
        step = resume()
    return cast(T, step)


def breathe() -> None:
    """Let the loop serve others, if it has waited long."""
    if isinstance(fiber := getcurrent(), _Fiber) and time.monotonic() > fiber.breath_ends:
        fiber.wait(_give_way())


def aside(function: Callable[..., T], *arguments: object) -> T:
    """In a thread, for a call that blocks or cannot breathe."""
    if isinstance(fiber := getcurrent(), _Fiber):
        return fiber.wait(_in_a_thread(partial(copy_context().run, function, *arguments)))
    return function(*arguments)


class FiberConnection(psycopg.Connection[dict[str, Any]]):
    def wait(self, gen: PQGen[T], *arguments: Any, **options: Any) -> T:
        """psycopg waits for the server here and nowhere else."""
        if isinstance(fiber := getcurrent(), _Fiber):
            return fiber.wait(wait_async(gen, self.pgconn.socket, interval=60))
        return super().wait(gen, *arguments, **options)


async def _give_way() -> None:
    until = time.monotonic() + SECONDS_A_BREATH
    for _ in range(TURNS_A_BREATH):
        await asyncio.sleep(0)
        if time.monotonic() > until:
            break


async def _in_a_thread(function: Callable[[], T]) -> T:
    """A new one, since all of a shared pool's may be busy for minutes."""
    with ThreadPoolExecutor(1) as thread:
        return await asyncio.wrap_future(thread.submit(function))

"""Long polls. They hold no thread or connection while they wait."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from api.http.calls import Call, Query

T = TypeVar("T")


async def poll(
    call: Call, topic: str, seconds: float, look: Callable[[Query, bool], T | None]
) -> T:
    """Look again at each change of `topic`. `look` must answer when told it is the last time."""
    loop, signals = asyncio.get_running_loop(), call.services.signals
    deadline = loop.time() + seconds
    with signals.watch(topic) as watch:
        while True:
            is_last = loop.time() >= deadline or signals.closing
            if (found := await call.query(partial(_with_flag, look, is_last))) is not None:
                return found
            await watch.wait(deadline - loop.time())


def _with_flag(look: Callable[[Query, bool], T], is_last: bool, query: Query) -> T:
    return look(query, is_last)

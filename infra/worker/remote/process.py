"""The process that `flowledger worker` runs: Celery in the main thread, the agent in another."""

import asyncio
import os
import secrets
import signal
import socket
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar

from domain.kernel.errors import Forbidden, Unavailable
from infra.worker.local import LocalWorker
from infra.worker.remote.broker import TASK_NAME, celery_for, queue_of
from infra.worker.remote.protocol import Claimant

T = TypeVar("T")


def work(
    broker_url: str,
    server_urls: Sequence[str],
    groups: Sequence[str],
    slots: int,
    hidden: Sequence[Path],
    opened: Sequence[Path],
    sandbox: bool,
    on_ready: Callable[[str], None],
) -> None:
    """A first SIGINT or SIGTERM lets running tasks end. A second kills them."""
    app = celery_for(broker_url)
    from infra.worker.remote.agent import (
        Agent,  # it needs the extra, which the line above has checked
    )
    from infra.worker.remote.link import Link

    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    Thread(target=loop.run_forever, daemon=True).start()

    def on_loop(step: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(step, loop).result()

    try:
        local = LocalWorker(hidden, opened, isolation=None if sandbox else "none")
        if not on_loop(stack.enter_async_context(local)).sandboxed and sandbox:
            raise Forbidden(
                "This machine cannot keep tasks from reading the worker's broker password. Use "
                "Linux with user namespaces, or accept that with --no-sandbox."
            )
        name, link = (
            f"{os.getpid()}-{secrets.token_hex(2)}@{socket.gethostname()}",
            Link(server_urls),
        )
        stack.push_async_callback(link.close)
        agent = Agent(link, local, Claimant(name=name, slots=slots))

        @app.task(name=TASK_NAME, shared=False)
        def claim(token: str) -> None:
            on_loop(agent.use(token))

        def on_signal(*_: object) -> None:
            if agent.draining:
                loop.call_soon_threadsafe(agent.abandon)
            agent.draining = True
            _ask_celery_to_stop()

        app.set_default()  # the pool's threads look the task up there
        consumer = app.WorkController(
            hostname=name,
            queues=[queue_of(group) for group in groups],
            pool_cls="threads",
            concurrency=slots,
            ready_callback=lambda _: on_ready(name),
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, on_signal)
        consumer.start()
        if not agent.draining:  # Celery logs an error that it cannot get past, and returns
            raise Unavailable("The worker has lost its broker for good. Its log says why.")
    finally:
        on_loop(stack.aclose())


def _ask_celery_to_stop() -> None:
    from celery.worker import state

    # As Celery's own signal handlers do. The value is its exit status.
    state.should_stop = 0  # type: ignore[assignment]

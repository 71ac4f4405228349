"""Serving the application on a socket, between the start and the end of the services."""

import asyncio
import gc
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import uvicorn

from api.composition import running_services
from api.http.application import create_app
from api.http.limits import BoundedHeads
from api.site import Ready, Site
from infra.ledger.watchdog import Clock
from infra.server.settings import Settings

GRACE_SECONDS = 10
_WILDCARDS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again before the services have shut down."""
        yield


async def run_http(
    settings: Settings,
    site: Site,
    listener: socket.socket,
    on_ready: Callable[[Ready], None],
    clock: Clock | None,
) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    received: set[int] = set()

    def on_signal(number: int) -> None:
        received.add(number)
        stopping.set()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, on_signal, number)
    app = create_app()
    gc.freeze()  # what exists by now lives for ever
    gc.enable()
    database_url = await asyncio.wrap_future(site.database_url)
    async with running_services(
        settings, site.folder, site.server_name, database_url, clock
    ) as services:
        app.state.services = services
        config = uvicorn.Config(
            app,
            http=BoundedHeads,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        server = _Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        serving.add_done_callback(lambda _: stopping.set())

        def stop() -> None:
            loop.call_soon_threadsafe(on_signal, signal.SIGINT)

        def wake() -> None:
            loop.call_soon_threadsafe(services.signals.publish, 0, None)

        on_ready(Ready(_url_of(listener), site.folder, stop, wake))
        await stopping.wait()
        services.signals.close()
        server.should_exit = True
        try:
            await serving
        finally:
            services.agents.outlive_the_server &= signal.SIGINT not in received


def _url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    host = _WILDCARDS.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

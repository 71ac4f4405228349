"""Starting and stopping a whole server. Heavy imports wait, so that they overlap with initdb."""

import gc
import socket
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from api.site import Ready, site_for
from infra.server.settings import Settings
from infra.system import linux

if TYPE_CHECKING:
    from infra.ledger.watchdog import Clock


def serve(
    settings: Settings, on_ready: Callable[[Ready], None], clock: "Clock | None" = None
) -> None:
    """Run until stopped by `Ready.stop` or, in the main thread, by SIGINT or SIGTERM."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    address = (settings.host, settings.port)
    with (
        site_for(settings) as site,
        socket.create_server(address, family=family, backlog=2048) as listener,
    ):
        gc.disable()  # nothing that imports make is garbage
        import uvloop

        from api.http.serving import run_http

        _tune_interpreter()
        settings = settings.model_copy(update={"port": listener.getsockname()[1]})  # if it was 0
        uvloop.run(run_http(settings, site, listener, on_ready, clock))


def rebuild_offline(settings: Settings, progress: Callable[[int, int], None]) -> None:
    with site_for(settings) as site:
        from api.composition import open_ledger
        from infra.ledger.rebuild import rebuild

        _tune_interpreter()
        ledger = open_ledger(site.database_url.result())
        try:
            rebuild(ledger, progress)
        finally:
            ledger.close()


def _tune_interpreter() -> None:
    linux.share_one_heap()
    # Cached states hold no cycles, so collect seldom. Old objects are left to `Garbage`, which
    # collects them before the second threshold is reached.
    gc.set_threshold(50_000, 2000)
    sys.setswitchinterval(0.002)  # so that a thread gets the GIL back soon after a query

"""Starting and stopping a whole server. Heavy imports wait, so that they overlap with initdb."""

import gc
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from infra import linux
from infra.data_folder import DataFolder, FolderInUse
from infra.postgres.embedded import embedded_postgres, running_postgres
from infra.settings import Settings

if TYPE_CHECKING:
    from infra.ledger.timekeeping import Clock


class Site(NamedTuple):
    folder: DataFolder
    seat: str
    database_url: Future[str]


class Ready(NamedTuple):
    url: str
    folder: DataFolder
    stop: Callable[[], None]
    wake: Callable[[], None]
    """Have the background services look at the clock again. Both may be called from any thread."""


@contextmanager
def site_for(settings: Settings) -> Iterator[Site]:
    """The data folder, and a database that is on its way."""
    folder = DataFolder(settings.data_dir)
    with ExitStack() as stack, ThreadPoolExecutor(1) as starter:
        seat = stack.enter_context(folder.seat(alone=settings.database_url is None))

        def database() -> str:
            return settings.database_url or stack.enter_context(embedded_postgres(folder.postgres))

        yield Site(folder, seat, starter.submit(database))


@contextmanager
def database_of(settings: Settings) -> Iterator[str]:
    """The installation's database, whether or not a server is running on it."""
    with ExitStack() as stack:
        try:
            url = stack.enter_context(site_for(settings)).database_url.result()
        except FolderInUse:
            url = stack.enter_context(running_postgres(DataFolder(settings.data_dir).postgres))
        yield url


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
    # Cached states hold no cycles. 2000 is past the step at which `Garbage` collects old objects.
    gc.set_threshold(50_000, 2000)
    sys.setswitchinterval(0.002)  # a thread gets it back soon after a round trip to the database

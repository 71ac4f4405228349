"""Where a server lives: its data folder, its database and, once it is ready, its address."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from infra.postgres.embedded import embedded_postgres, running_postgres
from infra.server.settings import Settings
from infra.system.data_folder import DataFolder, FolderInUse


class Site(NamedTuple):
    folder: DataFolder
    server_name: str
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
        server_name = stack.enter_context(folder.server_name(alone=settings.database_url is None))

        def database() -> str:
            return settings.database_url or stack.enter_context(embedded_postgres(folder.postgres))

        yield Site(folder, server_name, starter.submit(database))


@contextmanager
def database_of(settings: Settings) -> Iterator[str]:
    """The installation's database, whether or not a server is running on it."""
    with ExitStack() as stack:
        try:
            url = stack.enter_context(site_for(settings)).database_url.result()
        except FolderInUse:
            url = stack.enter_context(running_postgres(DataFolder(settings.data_dir).postgres))
        yield url

"""Starting PostgreSQL again when it has ended, as it does if its log finds the disk full."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from infra.postgres.programs import Child

log = logging.getLogger(__name__)

CHECK_EVERY = 1.0


@contextmanager
def kept_running(
    first: Child, start: Callable[[], AbstractContextManager[Child]]
) -> Iterator[None]:
    leaving = threading.Event()

    def keep() -> None:
        server = first
        with ExitStack() as latest:
            while not leaving.wait(CHECK_EVERY):
                if server.wait(0) is not None:
                    try:
                        log.error("%s", server.failure("PostgreSQL has ended, and is restarted"))
                        latest.close()
                        server = latest.enter_context(start())
                    except OSError as error:
                        log.error("PostgreSQL cannot be started: %s", error)

    keeper = threading.Thread(target=keep, name="postgres-keeper", daemon=True)
    keeper.start()
    try:
        yield
    finally:
        leaving.set()
        keeper.join()

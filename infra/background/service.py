"""The base of all background services. Defining one in this package is enough to have it run."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from domain.kernel.errors import Rebuilding, Unavailable
from infra.server.services import Services

log = logging.getLogger(__name__)

PAUSE_AFTER_FAILURE = 1.0
CANCEL_AGAIN_AFTER = 5.0


class Service(ABC):
    topics: Sequence[str] = ()
    """A change to any of these brings the next pass forward."""

    def __init__(self, services: Services) -> None:
        self.services = services

    @property
    def is_wanted(self) -> bool:
        return True

    @abstractmethod
    async def run_once(self) -> float | None:
        """One round of work. Returns the seconds until the next; None waits for a topic."""

    async def stop(self) -> None:  # noqa: B027
        """Called once the passes have ended, while the ledger is still open."""

    async def run_forever(self) -> None:
        """A failed pass is logged and tried again, never dropped."""
        with self.services.signals.watch(*self.topics) as watch:
            while True:
                try:
                    pause = await self.run_once()
                except Rebuilding:  # expected, and logged once by the rebuilder
                    await asyncio.sleep(PAUSE_AFTER_FAILURE)
                except Exception as error:
                    is_fault = not isinstance(error, Unavailable)
                    log.error("%s failed: %s", type(self).__name__, error, exc_info=is_fault)
                    await asyncio.sleep(PAUSE_AFTER_FAILURE)
                else:
                    await watch.wait(pause)


@asynccontextmanager
async def running(candidates: Iterable[Service]) -> AsyncIterator[None]:
    wanted = [service for service in candidates if service.is_wanted]
    loops = [asyncio.create_task(service.run_forever()) for service in wanted]
    try:
        yield
    finally:
        # Asked again and again, since a library may swallow a cancellation that meets a timeout.
        while unstopped := [loop for loop in loops if loop.cancel()]:
            await asyncio.wait(unstopped, timeout=CANCEL_AGAIN_AFTER)
        await asyncio.gather(*map(_stop, wanted))


async def _stop(service: Service) -> None:
    """One that fails must not cut the others short: the executor may still have results."""
    try:
        await service.stop()
    except Exception:
        log.exception("%s did not stop cleanly.", type(service).__name__)

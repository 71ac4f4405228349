"""Building the projections that an upgrade has outdated, while the server serves."""

import asyncio
import logging

from infra.background.service import Service
from infra.ledger.rebuild import build_missing
from infra.server.services import Services

log = logging.getLogger(__name__)

WHILE_ANOTHER_BUILDS = 1.0


class _Stopped(Exception):
    pass


class Rebuilder(Service):
    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._building: asyncio.Task[bool] | None = None
        self._is_over = False

    async def run_once(self) -> float | None:
        """With nothing unbuilt, it still clears up after a build that crashed at its last step."""
        reads = self.services.reads
        unbuilt = await reads.run(lambda _: reads.ledger.unbuilt())
        if unbuilt and not self._building:
            log.warning("Rebuilding %s. What reads them answers 503.", ", ".join(sorted(unbuilt)))
        build = asyncio.to_thread(build_missing, reads.ledger, self._go_on)
        self._building = asyncio.create_task(build)
        has_built = await asyncio.shield(self._building)
        if unbuilt and has_built:
            log.warning("The read models are rebuilt.")
        return WHILE_ANOTHER_BUILDS if unbuilt and not has_built else None

    async def stop(self) -> None:
        """The next start goes on from the last chunk."""
        self._is_over = True
        if self._building:
            await asyncio.gather(self._building, return_exceptions=True)

    def _go_on(self, done: int, total: int) -> None:
        if self._is_over:
            raise _Stopped

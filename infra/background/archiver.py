"""Packing old history, by the clock or on request."""

import logging
from collections.abc import AsyncIterator
from datetime import timedelta

from domain.audit.findings import Unverified
from domain.kernel.errors import Unavailable
from infra.background.service import Service
from infra.ledger.archiving import Archived, archive
from infra.ledger.reading import Reads
from infra.system.thread_pools import in_own_thread

log = logging.getLogger(__name__)

SHORTEST_INTERVAL, LONGEST_INTERVAL = 1.0, 3600.0


class Archiver(Service):
    async def run_once(self) -> float:
        age = timedelta(days=self.services.settings.archive_after_days)
        if not self.services.reads.watchdog.outage:
            try:
                async for _ in await archiving(self.services.reads, age):
                    pass
            except Unverified as fault:  # which no retry mends
                log.error("Archiving has stopped. %s", fault)
        return min(max(age.total_seconds() / 10, SHORTEST_INTERVAL), LONGEST_INTERVAL)


async def archiving(reads: Reads, older_than: timedelta) -> AsyncIterator[Archived]:
    """A pass, which goes on as its progress is read."""
    if outage := reads.watchdog.outage:
        raise Unavailable(str(outage))
    authentic = await reads.run(reads.watchdog.authentic_tree)
    return in_own_thread(archive(reads.ledger, authentic.size, reads.now(), older_than))

"""Predicting each baseline on a snapshot. Only a change of state reaches the writer."""

import asyncio
import logging
import time
from datetime import UTC, datetime, timedelta
from functools import partial

from commands.baselines.promising import record_finding
from domain.access.actors import NOBODY, SYSTEM
from domain.alerts.notices import watches
from domain.baselines.baseline import BASELINES, Baseline, Finding
from domain.instances.instance import SETBACKS
from infra.background.service import Service
from infra.ledger.batch import Command
from infra.server.leases import RENEW_EVERY, Lease
from infra.server.services import Services
from projections.baselines import usual_durations
from projections.queries.forecasts import examine
from projections.tables import Connection

log = logging.getLogger(__name__)

STALE_AFTER = timedelta(seconds=20)  # with no new event, only time moves a prediction
SHORTEST_REST = 0.1
REST_FOR_EACH_SECOND = 4


class BaselineWatch(Service):
    topics = (BASELINES.name, SETBACKS.name)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._lease = Lease(services.reads, "baseline_watch", services.server_name)
        self._stale_at = datetime.min.replace(tzinfo=UTC)

    async def run_once(self) -> float:
        reads, head = self.services.reads, self.services.signals.head
        cursor, now, began = await self._lease.hold(), reads.now(), time.monotonic()
        if cursor is None or (cursor >= head and now < self._stale_at):
            return RENEW_EVERY
        # As nobody, so that what it writes names no task of another project.
        baselines = await reads.with_reader(NOBODY, lambda reader: watches(reader, Baseline))
        found_news = False
        for baseline in baselines:
            if finding := await reads.run(partial(self._examine, id=baseline.id)):
                record = partial(record_finding, finding=finding)
                await self.services.bus.submit(Command(SYSTEM, record))
                found_news = True
        self._stale_at = now + STALE_AFTER
        if head > cursor:
            await self._lease.advance(head)
        rest = SHORTEST_REST + REST_FOR_EACH_SECOND * (time.monotonic() - began)
        await asyncio.sleep(min(rest, RENEW_EVERY))
        return 0 if found_news else RENEW_EVERY

    async def stop(self) -> None:
        await self._lease.release()

    def _examine(self, connection: Connection, id: str) -> Finding | None:
        with self.services.reads.reader(connection, NOBODY) as reader:
            baseline = reader.load(Baseline, id)
            try:
                usual = partial(usual_durations, connection)
                return None if baseline.deleted else examine(reader, baseline, usual)
            except (LookupError, ValueError):  # one that is faulty must not silence the others
                log.exception("%s could not be predicted.", id)
                return None

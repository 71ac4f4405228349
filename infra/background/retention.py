"""Removing what has expired, and old logs if a setting asks for that. Events never expire."""

from datetime import timedelta
from functools import partial

from commands.installation.administering import prune_logs
from domain.access.actors import SYSTEM
from domain.installation.installation import logs_pruned_before
from infra.background.service import Service
from infra.ledger.batch import Command
from infra.ledger.receipts import purge_expired
from infra.server.execution.renewals import purge_ended
from infra.server.logs import logs_ended_before
from projections.packed_logs import delete_logs

INTERVAL = 3600.0


class ExpiredRows(Service):
    async def run_once(self) -> float:
        reads = self.services.reads
        await reads.run(partial(purge_expired, now=reads.now()))
        await reads.run(purge_ended)
        return INTERVAL


class LogRetention(Service):
    """A pass deletes only what an earlier one announced in the ledger. So an export that is under
    way, whose checkpoint does not cover the newest announcement, still finds its logs.
    """

    @property
    def is_wanted(self) -> bool:
        return self.services.settings.log_retention_days is not None

    async def run_once(self) -> float:
        reads, days = self.services.reads, self.services.settings.log_retention_days or 0
        if announced := await reads.with_reader(SYSTEM, logs_pruned_before):
            last = ("", 0)
            while logs := await reads.run(partial(logs_ended_before, time=announced, after=last)):
                await reads.run(partial(delete_logs, logs=logs))
                last = logs[-1]
        before = reads.now() - timedelta(days=days)
        if await reads.run(partial(logs_ended_before, time=before)):
            await self.services.bus.submit(Command(SYSTEM, partial(prune_logs, before=before)))
        return INTERVAL

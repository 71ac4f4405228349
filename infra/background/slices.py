"""Carrying big jobs on from their recorded cursors, one slice a commit."""

from commands.runs.backfills import do_next_slice
from domain.access.actors import SCHEDULER
from domain.children.family import BUSY_PARENTS
from domain.runs.run import BUSY_RUNS
from infra.background.service import Service
from infra.ledger.batch import Command


class Slices(Service):
    topics = (BUSY_RUNS.name, BUSY_PARENTS.name)

    async def run_once(self) -> float | None:
        done = await self.services.bus.submit(Command(SCHEDULER, do_next_slice, is_slice=True))
        return 0 if done.value else None

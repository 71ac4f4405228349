"""The clock: it sleeps until the next thing is due, and never polls tasks or instances."""

from commands.instances.ticks import advance_clock
from commands.work import Work
from domain.access.actors import SCHEDULER
from domain.instances.cursors import DUE
from domain.instances.instance import ALARMS
from infra.background.service import Service
from infra.ledger.batch import Command

LONGEST_SLEEP = 30.0  # a sleep does not notice that the machine was suspended


class Scheduler(Service):
    topics = (DUE.name, ALARMS.name)

    async def run_once(self) -> float:
        return (await self.services.bus.submit(Command(SCHEDULER, _advance))).value


def _advance(work: Work) -> float:
    due = advance_clock(work)
    return min(LONGEST_SLEEP, (due - work.now).total_seconds()) if due else LONGEST_SLEEP

"""The clock: it sleeps until the next thing is due, and never polls tasks or instances."""

from datetime import datetime
from functools import partial
from itertools import islice, takewhile

from commands.instances.ticks import SLICE, advance_clock
from commands.instances.warming import warm_ticks
from commands.work import Work
from domain.access.actors import SCHEDULER
from domain.installation.installation import INSTALLATION
from domain.instances.cursors import DUE, Cursor
from domain.instances.instance import ALARMS
from domain.kernel.indexes import instant_key
from domain.reader import Reader
from infra.background.service import Service
from infra.ledger.batch import Command

LONGEST_SLEEP = 30.0  # a sleep does not notice that the machine was suspended
WARM_AHEAD = 10.0
MOST_WARMED = 10_000  # what the writer's cache holds beside the instances to come


class Scheduler(Service):
    topics = (DUE.name, ALARMS.name, INSTALLATION)

    _warmed_for: datetime | None = None

    async def run_once(self) -> float:
        due, now = (await self.services.bus.submit(Command(SCHEDULER, _advance))).value
        if due is None:
            return LONGEST_SLEEP
        if (seconds := (due - now).total_seconds()) > WARM_AHEAD:
            return min(LONGEST_SLEEP, seconds - WARM_AHEAD)
        if seconds > WARM_AHEAD / 5 and due != self._warmed_for:
            self._warmed_for = due
            await self._warm(due)
            return 0
        return seconds

    async def _warm(self, due: datetime) -> None:
        """Load the tasks of a coming tick now, so that its own second goes to making instances."""
        reads = self.services.reads.urgent
        cursors = await reads.with_reader(SCHEDULER, partial(_cursors_due, by=due))
        for start in range(0, len(cursors), SLICE):
            warm = partial(warm_ticks, due=cursors[start : start + SLICE])
            await self.services.bus.submit(Command(SCHEDULER, warm))


def _advance(work: Work) -> tuple[datetime | None, datetime]:
    return advance_clock(work), work.now


def _cursors_due(reader: Reader, by: datetime) -> list[Cursor]:
    last = instant_key(by)
    return list(islice(takewhile(lambda cursor: cursor.due <= last, reader.scan(DUE)), MOST_WARMED))

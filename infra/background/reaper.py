"""Recording as lost the attempts whose worker has fallen silent."""

import time
from functools import partial

from commands.instances.dispatch import AttemptId, report
from domain.access.actors import SCHEDULER
from domain.instances.decisions import Report
from infra.background.service import Service
from infra.ledger.batch import Command
from infra.server.execution.looks import take_away
from infra.server.execution.renewals import beats_of_lookouts, beats_of_running, lookout_lease
from infra.server.services import Services


class Reaper(Service):
    """Silence counts only while this server could have heard: after an outage of its own or the
    database's, every worker has a whole lease to call in. So no two clocks have to agree.
    """

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._heard: dict[AttemptId, tuple[int, float]] = {}
        self._last_pass = time.monotonic()

    @property
    def is_wanted(self) -> bool:
        return self.services.settings.lease is not None

    async def run_once(self) -> float:
        beats = await self.services.reads.urgent.run(beats_of_running)
        beats |= await self.services.reads.urgent.run(beats_of_lookouts)
        now, length = time.monotonic(), self.services.settings.lease_seconds
        before = self._heard if now - self._last_pass < length / 2 else {}
        self._last_pass = now
        self._heard = {
            attempt: before[attempt] if before.get(attempt, (None,))[0] == count else (count, now)
            for attempt, count in beats.items()
        }
        for (id, number), (_, since) in self._heard.items():
            if now - since > length and (id, number) == lookout_lease(id):
                await take_away(self.services, id)
            elif now - since > length:
                lost = Report(number, "lost", f"Its worker was not heard from for {length:g} s.")
                handle = partial(report, instance_id=id, result=lost)
                await self.services.bus.submit(Command(SCHEDULER, handle))
        return length / 10

"""Sending alerts. What has gone is an event, so no restart, rebuild or second server repeats it."""

import asyncio
import time
from collections import defaultdict
from contextlib import suppress

from domain.alerts.alert import ALERTED, ESCALATING, UNRESOLVED
from domain.kernel.errors import Unavailable
from infra.background.service import Service
from infra.reactors.alerts.line import Line
from infra.server.leases import DURATION, RENEW_EVERY, Lease
from infra.server.monitoring.health import health_check
from infra.server.services import Services
from projections.alerts import backlogs, has_failing_delivery

GRACE_SECONDS = 5

_ROUND_ENDED = "alert_round_ended"


@health_check("alert_channels", required=False)
async def channels_work(services: Services) -> bool | None:
    return False if await services.reads.run(has_failing_delivery) else None


class AlertSender(Service):
    topics = (ALERTED.name, UNRESOLVED.name, ESCALATING.name, _ROUND_ENDED)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._lease = Lease(services.reads, "alert_sender", services.server_name)
        self._lines: dict[str, Line] = {}
        self._held_until = 0.0

    async def run_once(self) -> float:
        """Its cursor stands before the oldest alert that is still to go."""
        asked_at, head = time.monotonic(), self.services.signals.head
        if (cursor := await self._lease.hold()) is None:
            self._held_until = 0
            return RENEW_EVERY
        self._held_until = asked_at + DURATION - RENEW_EVERY
        if cursor >= head:
            return RENEW_EVERY
        rows = await self.services.reads.run(backlogs)
        recipients: dict[str, list[str | None]] = defaultdict(list)
        for row in rows:
            if not row["held_until"] or row["held_until"] <= self.services.reads.now():
                recipients[row["channel"]].append(row["recipient"])
        pauses = [self._offer(channel, users) for channel, users in recipients.items()]
        if (reached := rows[0]["oldest"] - 1 if rows else head) > cursor:
            await self._lease.advance(reached)
        return min([RENEW_EVERY, *filter(None, pauses)])

    async def stop(self) -> None:
        """A message that is on its way gets a moment to arrive and be recorded."""
        self._held_until = 0
        if rounds := [line.round for line in self._lines.values() if line.round]:
            for late in (await asyncio.wait(rounds, timeout=GRACE_SECONDS))[1]:
                late.cancel()
        for line in self._lines.values():
            line.close()
        with suppress(Unavailable):
            await self._lease.release()

    def _offer(self, channel: str, recipients: list[str | None]) -> float | None:
        if channel not in self._lines:
            self._lines[channel] = Line(self.services, channel, self._holds_lease)
        line, signals = self._lines[channel], self.services.signals
        earlier, pause = line.round, line.offer(recipients)
        if line.round and line.round is not earlier:
            line.round.add_done_callback(lambda _: signals.publish(0, [_ROUND_ENDED]))
        return pause

    def _holds_lease(self) -> bool:
        return time.monotonic() < self._held_until

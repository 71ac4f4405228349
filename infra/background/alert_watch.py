"""Following the ledger and the clock to raise alerts, so that running tasks pays nothing for it."""

import asyncio
import heapq
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

from commands.alerts.overdue import close_deadline, lateness, period_end, report_blocked
from commands.alerts.raising import raise_once
from commands.work import Work
from domain.access.actors import NOBODY, SYSTEM
from domain.alerts.notices import deadline_to_judge, watches
from domain.alerts.rules import Rule
from domain.instances.events import InstanceFailed, InstanceSucceeded, QualityBreached
from domain.instances.instance import SETBACKS, Instance
from domain.kernel.events import Fact
from domain.reader import Reader
from domain.tasks.events import TaskOrphaned
from infra.audit.reading import of_kinds
from infra.background.service import Service
from infra.ledger import envelope
from infra.ledger.batch import Command
from infra.server.leases import RENEW_EVERY, Lease
from infra.server.services import Services
from projections import alerts
from projections.operations import envelopes
from projections.queries.sightings import sightings
from projections.selections import positions
from projections.tables import Connection

INTERVAL = 1.0
PAUSE = 0.1  # between passes, so that a storm of failures is taken in batches
SLICE = 2000
COMMANDS_AT_ONCE = 50

_NEVER = datetime.max.replace(tzinfo=UTC)

Act = Callable[[Work], None]


class _Look(NamedTuple):
    acts: list[Act]
    reached: int
    stuck: list[tuple[datetime, str]]
    stuck_to: int
    next_deadline: datetime


class AlertWatch(Service):
    topics = (SETBACKS.name,)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._lease = Lease(
            services.reads, "alert_watch", services.server_name, services.signals.head
        )
        self._forget()

    def _forget(self) -> None:
        self._stuck: list[tuple[datetime, str]] = []  # a heap of periods' ends
        self._stuck_to = 0
        self._look_at = datetime.min.replace(tzinfo=UTC)

    async def run_once(self) -> float:
        if (cursor := await self._lease.hold()) is None:
            self._forget()
            return RENEW_EVERY
        reads, head = self.services.reads, self.services.signals.head
        if cursor >= head and reads.now() < self._look_at:
            return INTERVAL
        look = await reads.run(partial(self._look, cursor=cursor, head=max(head, cursor)))
        try:
            await self._act(look)
        except BaseException:
            self._forget()
            raise
        if look.reached != cursor:
            await self._lease.advance(look.reached)
        await asyncio.sleep(PAUSE)
        return 0 if look.reached < head or self._look_at <= reads.now() else INTERVAL

    async def stop(self) -> None:
        await self._lease.release()

    async def _act(self, look: _Look) -> None:
        acts, now = look.acts, self.services.reads.now()
        for entry in look.stuck:
            heapq.heappush(self._stuck, entry)
        ended: set[tuple[datetime, str]] = set()
        while self._stuck and self._stuck[0][0] <= now and len(ended) < SLICE:
            ended.add(heapq.heappop(self._stuck))
        acts += [partial(report_blocked, instance_id=id) for _, id in sorted(ended)]
        for start in range(0, len(acts), COMMANDS_AT_ONCE):
            some = acts[start : start + COMMANDS_AT_ONCE]
            await asyncio.gather(*(self.services.bus.submit(Command(SYSTEM, a)) for a in some))
        self._stuck_to, next_end = look.stuck_to, self._stuck[0][0] if self._stuck else _NEVER
        self._look_at = now if len(look.stuck) == SLICE else min(look.next_deadline, next_end)

    def _look(self, connection: Connection, cursor: int, head: int) -> _Look:
        with self.services.reads.reader(connection, NOBODY) as reader:
            facts, reached = _facts(connection, cursor, head)
            acts: list[Act] = [partial(raise_once, sighting=s) for s in sightings(reader, facts)]
            timed = [rule for rule in watches(reader, Rule) if rule.by]
            acts += filter(None, (_judge(connection, reader, rule) for rule in timed))
            rows = alerts.stuck_since(connection, self._stuck_to, SLICE)
            stuck = reader.load_all(Instance, (row["id"] for row in rows))
            return _Look(
                acts,
                reached,
                [(period_end(reader, instance), instance.id) for instance in stuck],
                rows[-1]["position"] if rows else self._stuck_to,
                min((rule.deadline_after(rule.judged_to) for rule in timed), default=_NEVER),
            )


def _facts(connection: Connection, after: int, head: int) -> tuple[list[Fact], int]:
    """With the position that they reach. Successes are read only where a rule is about them."""
    faults = of_kinds(InstanceFailed, TaskOrphaned, QualityBreached)
    find = partial(positions, connection, after=after, last=head, limit=SLICE + 1)
    found = find(faults)
    if projects := alerts.projects_alerting_on_success(connection):
        found += find(of_kinds(InstanceSucceeded)._replace(projects=frozenset(projects)))
    rows = envelopes(connection, sorted(found)[: SLICE + 1])[:SLICE]
    reached = rows[-1]["position"] if rows and rows[-1]["is_followed"] else head
    return [envelope.decode(row["state"]) for row in rows], reached


def _judge(connection: Connection, reader: Reader, rule: Rule) -> Act | None:
    if (deadline := deadline_to_judge(reader, rule)) is None:
        return None
    late = alerts.late_instances(connection, rule.project, rule.deadline_before(deadline), deadline)
    notice = lateness(reader, rule, deadline, late)
    return partial(close_deadline, seen=rule, deadline=deadline, notice=notice)

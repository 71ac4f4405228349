"""What an instance needs before it may start. Releasing, claiming and explaining all ask here."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from commands.instances.versions import history_of, timetable_of, version_of
from commands.tasks.lookup import production_tasks
from commands.work import Reader
from domain.instances.cursors import CURSORS, tick_before
from domain.instances.instance import ON_TICKS, SLOTS, Instance, Standing, run_slot, tick_slot
from domain.instances.waits import Cause, Wait
from domain.kernel.errors import Invalid
from domain.runs.run import Run
from domain.schedules.history import ScheduleHistory
from domain.schedules.windows import expected_ticks, upstream_expired
from domain.tasks.edges import Edge
from domain.tasks.task import Task
from domain.tasks.versions import Submission


class Need(NamedTuple):
    upstream_id: str
    standing: Standing | None
    """The instance that decides it, if there is one."""
    wait: Wait | None
    """None once it is met."""


def wait_of(reader: Reader, instance: Instance) -> Wait | None:
    if instance.kind == "scheduled" and instance.scheduled_at > reader.now:
        return Wait(cause="time", until=instance.scheduled_at)
    wait = instance.waits_for
    if wait and wait.cause == "retry" and wait.until and wait.until > reader.now:
        return wait
    return next((need.wait for need in Needs(reader, instance) if need.wait), None)


def ticks_in_window(
    reader: Reader, edge: Edge, project: str, version: Submission, at: datetime, upstream: Task
) -> list[datetime]:
    own = timetable_of(reader, project, version.inherited.schedule)
    return expected_ticks(edge.window, own, at, history_of(reader, upstream))


def upstream_tasks(reader: Reader, edge: Edge, id: str) -> list[Task]:
    return [reader.load(Task, id)] if edge.task else production_tasks(reader, id)


class Needs:
    """Iterates from the need that is likely to be met last, so that one wait usually suffices."""

    def __init__(self, reader: Reader, instance: Instance, run: Run | None = None) -> None:
        self._reader = reader
        self._instance = instance
        self._version = version_of(reader, instance)
        self._run = run or reader.load(Run, instance.run)

    def __iter__(self) -> Iterator[Need]:
        if (
            self._version.definition.self_dependency == "ordered"
            and self._instance.kind in ON_TICKS
        ):
            yield from self._predecessor()
        for edge, id in reversed(list(self._version.upstreams())):
            yield from self.of_edge(edge, id)

    def of_edge(self, edge: Edge, id: str) -> Iterator[Need]:
        if self._instance.kind == "debug":  # its peers are drafts, in production or not
            peers = [id] if edge.task else []
            yield from (self._peer(edge, peer) for peer in peers if self._is_peer(edge, peer))
            return
        upstreams = upstream_tasks(self._reader, edge, id)
        if not upstreams and id != self._version.inherited.workflow_id:
            yield _unmet("orphaned", id)
        for upstream in reversed(upstreams):
            if self._instance.kind not in ON_TICKS and self._is_peer(edge, upstream.id):
                yield self._peer(edge, upstream.id)
            elif upstream.live is None or (self._instance.kind in ON_TICKS and not upstream.eras):
                yield _unmet("orphaned", upstream.id)
            elif self._instance.kind in ON_TICKS:
                yield from self._in_window(edge, upstream)

    def outside_run(self, edge: Edge, id: str) -> Iterator[Need]:
        """For a manual run, which waits for no outsider but may read the outputs of one."""
        upstream = self._reader.load(Task, id)
        if upstream.eras and not self._is_peer(edge, id):
            yield from self._in_window(edge, upstream)

    def _is_peer(self, edge: Edge, task_id: str) -> bool:
        is_other = task_id != self._instance.task_id
        return is_other and task_id in self._run.members and edge.binds_within_a_run

    def _peer(self, edge: Edge, task_id: str) -> Need:
        slot = run_slot(self._run.id, task_id)
        return _decided_by(self._reader.find(SLOTS, slot), edge, task_id, slot, None)

    def _in_window(self, edge: Edge, upstream: Task) -> Iterator[Need]:
        reader, at = self._reader, self._instance.scheduled_at
        own = timetable_of(reader, self._instance.project, self._version.inherited.schedule)
        history = self._history(upstream)
        try:
            ticks = expected_ticks(edge.window, own, at, history)
        except Invalid:  # the upstream has become more frequent since this was submitted
            yield _unmet("window_too_wide", upstream.id)
            return
        if (
            not ticks
            and edge.if_missing == "block"
            and upstream_expired(edge.window, own, at, history)
        ):
            yield _unmet("expired", upstream.id)
        if len(ticks) > 1:
            reader.prefetch(SLOTS, (tick_slot(upstream.id, tick) for tick in ticks))
        for tick in reversed(ticks):
            yield self._at_tick(edge, upstream, tick)

    def _at_tick(self, edge: Edge, upstream: Task, tick: datetime) -> Need:
        slot = tick_slot(upstream.id, tick)
        is_ours = self._backfills(upstream, tick)
        if (standing := self._deciding(slot, is_ours)) or is_ours:
            return _decided_by(standing, edge, upstream.id, slot, tick)
        backfill, cursor = self._run.backfill, self._reader.find(CURSORS, upstream.id)
        if backfill and backfill.ignore_missing:
            return Need(upstream.id, None, None)
        if cursor and tick >= cursor.next.tick:
            return _unmet("upstream_tick", upstream.id, slot, tick)
        if edge.if_missing == "pass" or (
            edge.window == "previous" and self._predates(upstream, tick)
        ):
            return Need(upstream.id, None, None)
        return _unmet("missing", upstream.id, slot, tick)

    def _predates(self, upstream: Task, tick: datetime) -> bool:
        return tick <= upstream.eras[0].since

    def _predecessor(self) -> Iterator[Need]:
        """The instance before this one. Ticks that have none are passed over."""
        task = self._reader.load(Task, self._instance.task_id)
        if not task.eras:
            return
        at = self._instance.scheduled_at
        on_schedule = tick_before(self._history(task), at)
        for tick in dict.fromkeys(filter(None, (on_schedule, self._instance.previous_tick))):
            slot, is_ours = tick_slot(task.id, tick), self._backfills(task, tick)
            if (standing := self._deciding(slot, is_ours)) or is_ours:
                yield _decided_by(standing, None, task.id, slot, tick)
                return

    def _history(self, upstream: Task) -> ScheduleHistory:
        """A backfill makes its ticks by today's schedule, so it expects its own by that too."""
        history = history_of(self._reader, upstream)
        is_ours = self._run.backfill and upstream.id in self._run.members
        return ScheduleHistory.always(history.current) if is_ours else history

    def _backfills(self, task: Task, tick: datetime) -> bool:
        """Whether this instance's own backfill makes, or will make, that tick."""
        if (backfill := self._run.backfill) is None or task.id not in self._run.members:
            return False
        zone = timetable_of(self._reader, task.project, task.eras[-1].schedule).zone
        return backfill.first <= tick.astimezone(zone).date() <= backfill.last

    def _deciding(self, slot: str, is_ours: bool) -> Standing | None:
        if is_ours and not self._run.made:
            return None
        standings = [s for s in self._reader.scan(SLOTS, slot) if s.outcome != "skipped"]
        if is_ours:
            standings = [s for s in standings if s.run == self._run.id]
        elif self._instance.kind == "backfill":  # all but backfills that ended without starting
            standings = [
                s for s in standings if s.counts_for_schedule or s.attempt or s.outcome != "failed"
            ]
        else:
            standings = [s for s in standings if s.counts_for_schedule]
        return standings[-1] if standings else None


def _decided_by(
    standing: Standing | None, edge: Edge | None, task_id: str, slot: str, tick: datetime | None
) -> Need:
    outcome = standing.outcome if standing else "pending"
    failed = outcome in ("failed", "skipped")
    if outcome == "succeeded" or (failed and edge and edge.if_failed == "pass"):
        return Need(task_id, standing, None)
    wait = Wait(cause="upstream", on=slot, upstream_id=task_id, upstream_tick=tick, failed=failed)
    return Need(task_id, standing, wait)


def _unmet(cause: Cause, id: str, slot: str | None = None, tick: datetime | None = None) -> Need:
    return Need(id, None, Wait(cause=cause, on=slot, upstream_id=id, upstream_tick=tick))

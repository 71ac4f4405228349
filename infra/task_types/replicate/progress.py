"""How far a mirror has come, for its lag and for the tasks that wait on it."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from infra.task_types.replicate.logs.log import Log
from infra.worker.running import RunningTask

PROBE_SECONDS = 1.0
REST = 10  # times as long as a probe took, for a source with very many tables


class Progress:
    """It asks the source for its head now and then. Once the mirror has reached a head, it has
    passed the time of that question, whether or not anything was committed.
    """

    def __init__(self, task: RunningTask, log: Log) -> None:
        self._task, self._log = task, log
        self.rows: Counter[str] = Counter()
        self._probes: deque[tuple[float, str]] = deque()
        self._probe_at = self._show_at = self._reached = self._passed = 0.0

    @contextmanager
    def probing(self) -> Iterator[bool]:
        """A head counts only if the tables are found unchanged after it."""
        if (started := time.monotonic()) < self._probe_at:
            yield False
            return
        probe = time.time(), self._log.head()
        yield True
        if len(self._probes) == 1000:
            self._probes = deque(list(self._probes)[::2])
        self._probes.append(probe)
        self._task.report(wal_bytes=self._log.held_bytes())
        self._probe_at = started + max(PROBE_SECONDS, min(REST * (time.monotonic() - started), 10))

    def reach(self, position: str, committed_at: float) -> None:
        passed = 0.0
        while self._probes and self._log.has_reached(position, self._probes[0][1]):
            passed, _ = self._probes.popleft()
        self._reached = max(self._reached, committed_at)
        if passed:
            self.has_passed(passed)
        self._task.report(lag_seconds=self._lag() if self._probes else 0, rows=self.rows)

    def has_passed(self, moment: float) -> None:
        self._passed = max(self._passed, moment)
        self._reached = max(self._reached, moment)
        self._task.report(passed=datetime.fromtimestamp(self._passed, UTC))

    def show(self, uncommitted: Counter[str]) -> None:
        """Also in the middle of a long transaction or a copy, when the lag grows."""
        if time.monotonic() >= self._show_at:
            self._show_at = time.monotonic() + PROBE_SECONDS / 2
            lag = self._lag() if uncommitted else None
            held = self._log.held_bytes() if uncommitted else None
            self._task.report(rows=self.rows + uncommitted, lag_seconds=lag, wal_bytes=held)

    def _lag(self) -> float | None:
        return round(max(time.time() - self._reached, 0), 3) if self._reached else None

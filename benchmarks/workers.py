"""Celery workers' speed, and the server's memory over a long life.

`python -m benchmarks.workers INSTANCES` runs the second at another size.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from benchmarks import workloads
from benchmarks.figures import Figure, median_of
from benchmarks.installation import installation
from tests.support.redis import Redis
from tests.support.servers import WorkerProcess

ROUNDS = 20
TASKS = 20


def figures(instances: int = 200_000) -> Iterator[Figure]:
    yield from _celery()
    yield from _memory(instances)


def _celery() -> Iterator[Figure]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(Redis(folder))
        client = stack.enter_context(installation(celery_broker_url=redis.url)).client
        for _ in range(2):
            stack.enter_context(WorkerProcess(folder, redis.url, client.url, ["--slots", "8"]))
        for name, measure, unit, target in [
            ("1 → 200 → 1", workloads.fan_rate, "tasks/s", 100),
            ("backfill of 30 days × 10 tasks", workloads.backfill_rate, "tasks/s", 100),
            ("chain of 40, a hop", workloads.hop_ms, "ms", None),
        ]:
            value = median_of(partial(measure, client), 3)
            yield Figure(f"Two Celery workers: {name}", value, unit, target)


def _memory(instances: int) -> Iterator[Figure]:
    """Caches fill in the first half, so flat means that the second half adds next to nothing."""
    days, samples = max(1, instances // ROUNDS // TASKS), []
    with installation() as server:
        client = server.client
        workflow = workloads.submit(client, workloads.chain(TASKS), schedule=workloads.DAILY)
        for number in range(1, ROUNDS + 1):
            first = date(2026, 1, 1) - timedelta(days * number)
            request = {"workflow": workflow, "from": first, "to": first + timedelta(days - 1)}
            workloads.run_to_end(client, "backfills", days * TASKS, request)
            samples.append(server.memory_mb())
    for rounds in (1, ROUNDS // 4, ROUNDS // 2, ROUNDS):
        name = f"Server memory after {rounds * days * TASKS:,} instances"
        yield Figure(name, samples[rounds - 1], "MB", 500)
    yield Figure("Growth over the second half", samples[-1] - samples[ROUNDS // 2 - 1], "MB", 10)


if __name__ == "__main__":
    for figure in figures(*map(int, sys.argv[1:])):
        print(figure, flush=True)

"""An auditor's questions on a long ledger. `grow` and `figures_of` work on any server."""

import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from statistics import quantiles

from benchmarks.client import Client
from benchmarks.figures import Figure
from benchmarks.installation import FLOWLEDGER, environment, installation
from benchmarks.workloads import DAILY, seconds

EVENTS = 5_000_000
TASKS = 200
DAYS_A_ROUND = 10
SAMPLES = 100


def figures() -> Iterator[Figure]:
    with installation() as server:
        grow(server.client.url, server.client.token, EVENTS)
        yield from figures_of(server.client.url, server.client.token)


def grow(url: str, token: str, events: int) -> None:
    """Rounds of new versions and a backfill, of tasks that need no process, until it is as long."""
    client = Client(url, token)
    while (size := _size(client)) < events:
        tasks = {f"t{n}": {"type": "virtual", "description": str(size)} for n in range(TASKS)}
        tasks["edited"] = {"type": "shell", "code": f"echo first\necho {size}"}
        file = {"workflow": "audited", "schedule": DAILY, "tasks": tasks}
        client.post("apply?submit=true", file)
        first = date(2000, 1, 1) + timedelta(days=size // TASKS // 3)
        days = {"from": str(first), "to": str(first + timedelta(days=DAYS_A_ROUND - 1))}
        run = client.post("backfills", {"workflow": "audited", "parallelism": DAYS_A_ROUND, **days})
        if client.get(f"runs/{run['id']}?wait=600")["state"] != "succeeded":
            raise RuntimeError("A backfill did not succeed.")


def figures_of(url: str, token: str) -> Iterator[Figure]:
    client = Client(url, token)
    yield from questions(client)
    yield from exporting(url, token, _size(client))


def questions(client: Client) -> Iterator[Figure]:
    size, chance = _size(client), random.Random(0)

    def position() -> int:
        return chance.randint(size // 10, size)

    def moment() -> str:
        return str(client.get(f"/history?limit=1&to={position()}")["items"][0]["time"])

    def task() -> str:
        return f"audited.t{chance.randrange(TASKS)}"

    paths: dict[str, Callable[[], str]] = {
        "One task as of a time": lambda: f"tasks/{task()}?as_of={moment()}",
        "Inclusion proof": lambda: f"/ledger/proof/inclusion?position={position()}",
        "Consistency proof": lambda: f"/ledger/proof/consistency?from={position()}",
        "Log page by subject": lambda: f"history?subject={task()}&to={moment()}",
        "Log page by actor": lambda: f"history?actor=admin&to={moment()}",
        "Log page by type": lambda: f"history?type=task.released&to={moment()}",
        "Log page by family": lambda: f"history?type=workflow.*&to={moment()}",
        "Log page by a rare family": lambda: f"history?type=project.*&to={moment()}",
        "Log page with no match": lambda: "history?actor=admin&type=instance.succeeded",
        "Change report page": lambda: f"changes?from={moment()}",
        "Access report": lambda: f"access?from={moment()}",
        "Blame": lambda: f"tasks/audited.edited/blame?as_of={moment()}",
    }
    for name, path in paths.items():
        asked = [path() for _ in range(SAMPLES)]
        times = [seconds(lambda each=each: client.get(each)) * 1000 for each in asked]
        yield Figure(f"{name}, 95th percentile", quantiles(times, n=20)[-1], "ms", 20)


def exporting(url: str, token: str, size: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        for name, verb in (("Export", "export"), ("Offline verification", "verify")):
            command, start = [FLOWLEDGER, "audit", verb, folder], time.perf_counter()
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, env=environment(url=url, token=token), **quiet) as cli:
                _, status, usage = os.wait4(cli.pid, 0)
            if status:
                raise RuntimeError(f"`audit {verb}` failed.")
            rate = size / (time.perf_counter() - start)
            yield Figure(f"{name} of {size:,} events", rate, "events/s", 100_000)
            yield Figure("  its peak memory", usage.ru_maxrss / 1000, "MB")


def _size(client: Client) -> int:
    return int(client.get("/history?limit=1")["items"][0]["position"])

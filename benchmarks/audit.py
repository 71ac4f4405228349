"""An auditor's questions, on the five million events of the installation at size."""

import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

from benchmarks.client import Client
from benchmarks.figures import Figure, page_figure
from benchmarks.installation import FLOWLEDGER, environment, installation
from benchmarks.size import EDITED_TASKS, built
from benchmarks.workloads import seconds

SAMPLES = 100


def figures() -> Iterator[Figure]:
    with installation(built(100)) as server:
        client = server.client
        yield from questions(client)
        yield from exporting(client.url, client.token, _size(client))


def questions(client: Client) -> Iterator[Figure]:
    size, chance = _size(client), random.Random(0)

    def position() -> int:
        return chance.randint(size // 10, size)

    def moment() -> str:
        return str(client.get(f"/history?limit=1&to={position()}")["items"][0]["time"])

    def task() -> str:
        return f"edited.t{chance.randrange(EDITED_TASKS)}"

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
        "Log page by actor, in all projects": lambda: f"/history?actor=admin&to={moment()}",
        "Feed page by actor": lambda: f"/events?actor=admin&after={position()}",
        "Change report page": lambda: f"changes?from={moment()}",
        "Access report": lambda: f"access?from={moment()}",
        "Blame": lambda: f"tasks/{task()}/blame?as_of={moment()}",
    }
    for name, path in paths.items():
        asked = [path() for _ in range(SAMPLES)]
        times = [seconds(lambda each=each: client.get(each)) * 1000 for each in asked]
        yield page_figure(name, times)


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

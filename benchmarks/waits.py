"""What waits cost. Half are for a time, and half look at a local path once a minute."""

import os
import time
from collections.abc import Iterator

from benchmarks.client import Client
from benchmarks.figures import Figure, median_of
from benchmarks.installation import Installation, installation
from benchmarks.workloads import hop_ms, submit

WAITS = int(os.environ.get("WAITS", 10_000))
KEYS = min(WAITS // 2, 1000)
SECONDS = 60


def figures() -> Iterator[Figure]:
    with installation() as server:
        client, name = server.client, f"{WAITS:,} waits"
        hop, hop_cpu = _hop(server)
        memory, began = server.memory_mb(), time.perf_counter()
        _start_waits(client)
        yield Figure(f"Starting {name}", time.perf_counter() - began, "s")
        time.sleep(10)  # for the last roll calls
        yield Figure(f"{name}, of one core, with PostgreSQL", _cpu_percent(server), "%", 5)
        yield Figure(f"{name}, added memory", server.memory_mb() - memory, "MB")
        beside, beside_cpu = _hop(server)
        yield Figure("A hop of a chain, alone", hop, "ms")
        yield Figure(f"A hop of a chain, beside {name}", beside, "ms")
        yield Figure("CPU time of a hop, alone", hop_cpu, "ms")
        yield Figure(f"CPU time of a hop, beside {name}", beside_cpu, "ms")


def _start_waits(client: Client) -> None:
    each = {"type": "wait", "for_each": [f"k{n}" for n in range(KEYS)]}
    tasks = {"time": each | {"for": "1d"}, "path": each | {"path": "/var/empty/${key}.csv"}}
    runs = [
        client.post(f"workflows/{submit(client, tasks)}/run")["id"]
        for _ in range(WAITS // 2 // KEYS)
    ]
    deadline = time.monotonic() + 900
    while sum(each["running"] for each in client.get("/workers")["items"]) < len(runs) * KEYS * 2:
        if time.monotonic() > deadline:
            raise RuntimeError("The waits did not all start.")
        time.sleep(1)


def _cpu_percent(server: Installation) -> float:
    family = [server.process, *server.process.children(recursive=True)]

    def spent() -> float:
        """What an ended process has spent is counted for its parent."""
        return sum(sum(each.cpu_times()[:4]) for each in family if each.is_running())

    before = spent()
    time.sleep(SECONDS)
    return (spent() - before) / SECONDS * 100


def _hop(server: Installation, chains: int = 5, length: int = 40) -> tuple[float, float]:
    """Its time by the clock, and by the CPU."""
    with server.client.another() as client:  # the server closes one that has been idle
        hop_ms(client)
        before = server.cpu_seconds()
        ms = median_of(lambda: hop_ms(client, length), chains - 1)
    return ms, (server.cpu_seconds() - before) * 1000 / (chains * length)

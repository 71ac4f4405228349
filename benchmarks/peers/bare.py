"""What no Python scheduler can pass: spawning bash, and an endpoint that does nothing."""

import platform
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.peers import environments, load, measures
from benchmarks.peers.load import PeerClient
from benchmarks.peers.measures import Place, System, Workloads
from benchmarks.peers.service import PROGRAMS, Service, free_port, service
from benchmarks.workloads import answers_a_second, median_ms, seconds


def _spawn(_: object = None) -> None:
    subprocess.run(["bash", "-c", "true"], check=True)


def _spawn_rate(tasks: int) -> float:
    with ThreadPoolExecutor(16) as pool:
        return tasks / seconds(lambda: list(pool.map(_spawn, range(tasks))))


def _request(client: PeerClient, _: int) -> None:
    client.send("POST", "/")


@contextmanager
def _started(place: Place) -> Iterator[tuple[Service, Workloads]]:
    port = free_port()
    connect = partial(PeerClient, port)
    command = [sys.executable, str(PROGRAMS / "bare_app.py"), str(port)]
    variables = environments.variables(Path(sys.executable).parent, place.folder)
    workloads: Workloads = {
        measures.HOP: partial(median_ms, _spawn, 200),
        measures.FAN: partial(_spawn_rate, 202),
        measures.BACKFILL: partial(_spawn_rate, 300),
        measures.WRITE_RATE: partial(answers_a_second, connect, _request, 3000),
        measures.WRITE: partial(load.write_ms, connect, _request, 300),
    }
    with service(command, place.folder, variables) as server:
        server.await_start(lambda: load.ask(connect, "POST", "/"))
        yield server, workloads


SYSTEM = System("Bare limit", platform.python_version(), _started, has_footprint=False)

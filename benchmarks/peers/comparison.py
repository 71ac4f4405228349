"""One run: each system in turn, alone on the machine, each start on a new database."""

import os
import platform
import signal
import sys
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil
import psycopg

from benchmarks.figures import Figure
from benchmarks.peers import airflow, bare, dbos, flowledger
from benchmarks.peers.chart import draw
from benchmarks.peers.environments import CACHE
from benchmarks.peers.measures import MEASURES, MEMORY, START, Place, System, Workloads
from benchmarks.peers.results import Results, Samples
from infra.postgres.embedded import embedded_postgres

PEERS = {"airflow": airflow.SYSTEM, "dbos-queue": dbos.ON_QUEUE, "dbos-steps": dbos.AS_STEPS}
REPEATS = 3
RESULTS = Path(__file__).with_name("results.json")
CHART = Path(__file__).parents[2] / "docs" / "performance.svg"

_SETTLING_SECONDS = 2


class Lead(Figure):
    """How many times better Flowledger is, so more is better whatever was measured."""

    @property
    def is_met(self) -> bool:
        return self.value >= (self.target or 0)


def figures(peers: Collection[str] = PEERS, repeats: int = REPEATS) -> Iterator[Figure]:
    """Each system's medians as soon as it is done, and then the ratios."""
    signal.signal(signal.SIGTERM, _unwind)
    chosen = [system for name, system in PEERS.items() if name in peers]
    samples = {}
    with _postgres() as postgres:
        for system in [flowledger.SYSTEM, *chosen, bare.SYSTEM]:
            samples[system.name] = _measure(system, postgres, repeats)
            for measure, value in samples[system.name].medians().items():
                yield Figure(f"{system.name}: {measure.name}", value, measure.unit)
        results = Results(
            day=datetime.now(UTC).date(),
            machine=_machine(),
            postgres=postgres.info.parameter_status("server_version") or "",
            ours=samples.pop(flowledger.SYSTEM.name),
            bare=samples.pop(bare.SYSTEM.name),
            peers=list(samples.values()),
        )
    _keep(results, is_whole=len(chosen) == len(PEERS) and repeats >= REPEATS)
    targets = {system.name: system.targets for system in chosen}
    for measure in MEASURES:
        for peer, lead in results.leads(measure):
            yield Lead(f"{measure.name}: lead over {peer}", lead, "×", targets[peer].get(measure))


def _unwind(number: int, _: object) -> None:
    """Leave by an exception, which removes the folders. `timeout` and uv each send the signal."""
    signal.signal(number, signal.SIG_IGN)
    sys.exit(128 + number)


def _measure(system: System, postgres: psycopg.Connection[Any], repeats: int) -> Samples:
    samples = Samples(system=system.name, version=system.version)
    for starts_left in reversed(range(repeats if system.has_footprint else 1)):
        with _place(postgres) as place, system.start(place) as (service, workloads):
            time.sleep(_SETTLING_SECONDS)
            if system.has_footprint:
                samples.add(START, service.seconds_to_start)
                samples.add(MEMORY, service.memory_mb())
            if not starts_left:
                _run(system, workloads, repeats, samples)
    return samples


def _run(system: System, workloads: Workloads, repeats: int, samples: Samples) -> None:
    for measure, run in workloads.items():
        if repeats > 1 and measure in system.warm_up:
            run()
        for _ in range(repeats):
            samples.add(measure, run())


@contextmanager
def _postgres() -> Iterator[psycopg.Connection[Any]]:
    with (
        tempfile.TemporaryDirectory(prefix="peers-") as folder,
        embedded_postgres(Path(folder, "postgres")) as conninfo,
        psycopg.connect(conninfo, autocommit=True) as postgres,
    ):
        yield postgres


@contextmanager
def _place(postgres: psycopg.Connection[Any]) -> Iterator[Place]:
    info = postgres.info
    url = f"postgresql://{info.user}:{quote(info.password)}@/measured?host={quote(info.host)}"
    postgres.execute("CREATE DATABASE measured")
    postgres.execute("CHECKPOINT")  # nobody pays for the writes of the one before
    with tempfile.TemporaryDirectory(prefix="peers-") as folder:
        yield Place(Path(folder), url)
    postgres.execute("DROP DATABASE measured WITH (FORCE)")


def _machine() -> str:
    cores, memory = len(os.sched_getaffinity(0)), psutil.virtual_memory().total / 2**30
    return f"{cores} {platform.machine()} cores, {memory:.0f} GiB"


def _keep(results: Results, is_whole: bool) -> None:
    """A quick or partial run does not replace what is published."""
    data, chart = (RESULTS, CHART) if is_whole else (CACHE / RESULTS.name, CACHE / CHART.name)
    results.write(data)
    draw(results, chart)
    print(f"Wrote {data} and {chart}", file=sys.stderr)

"""Routes, console pages, CLI verbs and the Kafka path, on a small input and on large ones.

Each input has an installation of its own. The figures come worst first, by how far each is from its
target: every miss, and for what never misses, its slowest input. `WIDE_INPUTS=chain,log` chooses
among the inputs.
"""

import os
import sys
from collections.abc import Iterator
from functools import partial

import orjson

from benchmarks.figures import Figure
from benchmarks.installation import installation
from benchmarks.wide import probes
from benchmarks.wide.inputs import INPUTS, Scene
from tests.support.kafka import MockCluster


def figures() -> Iterator[Figure]:
    chosen = os.environ.get("WIDE_INPUTS")
    names = chosen.split(",") if chosen else INPUTS
    timed = [(name, figure) for name in names for figure in _survey(name)]
    seen = set()
    for name, figure in sorted(timed, key=lambda each: -each[1].value / (each[1].target or 1)):
        if figure.name not in seen or not figure.is_met:
            yield figure._replace(name=f"{figure.name} ({name})")
        seen.add(figure.name)


def _survey(name: str) -> Iterator[Figure]:
    print(f"Timing {name}…", file=sys.stderr, flush=True)
    with MockCluster() as cluster:
        options = orjson.dumps(cluster.options).decode()
        with installation(kafka_bootstrap_servers=cluster.servers, kafka_options=options) as server:
            scene = Scene(server.client)
            INPUTS[name](scene)
            yield from scene.figures
            for probe in (
                partial(probes.kafka, cluster=cluster),
                partial(probes.queries, must_reach_all=name == "small"),
                probes.commands,
                probes.pages,
                probes.verbs,
            ):
                scene.reconnect()
                yield from probe(scene)

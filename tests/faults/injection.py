"""The faults, and the seeded order in which they strike. Up to three parts are down at a time."""

import random
import signal
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from tests.faults.cluster import LEASE_SECONDS, Node
from tests.support.clock import eventually

AT_ONCE = 3


class Fault(NamedTuple):
    kind: str
    target: object
    strike: Callable[[], Callable[[], object]]
    """Returns what heals it."""
    longest: float = 1.0


def faults_of(cluster):
    faults = [
        Fault("restart PostgreSQL", cluster.postgres, cluster.postgres.stop),
        Fault("crash PostgreSQL", cluster.postgres, partial(cluster.postgres.stop, crash=True)),
        Fault("restart Redis", cluster.redis, cluster.stop_redis),
        Fault("restart Kafka", cluster.kafka, cluster.stop_kafka, 3),
    ]
    for role, nodes in (("server", cluster.servers), ("worker", cluster.workers)):
        for node in nodes:
            faults += [
                Fault(f"kill a {role}", node, partial(node.end, signal.SIGKILL)),
                Fault(f"stop a {role}", node, partial(node.end, signal.SIGTERM)),
                Fault(f"pause a {role}", node, node.pause, 2 * LEASE_SECONDS),
            ]
    for n, proxy in enumerate(cluster.proxies):
        for when, delivered in (("before", False), ("after", True)):
            cut = partial(cluster.cut_a_commit, n, delivered)
            faults.append(Fault(f"cut {when} a commit", proxy, cut))
    return faults


def inject(cluster, seed, count, gap, seconds):
    """Every kind strikes once before any strikes twice. The seed fixes the order and the lengths;
    how they fall among the processes' own steps is left to the machine.
    """
    chance, faults = random.Random(seed), faults_of(cluster)
    kinds, struck, latest = sorted({fault.kind for fault in faults}), Counter(), {}
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for number in range(count):
            if time.monotonic() > deadline:
                break
            if number % len(kinds) == 0:
                chance.shuffle(kinds)
            fault = chance.choice([f for f in faults if f.kind == kinds[number % len(kinds)]])
            if fault.target in latest:
                latest[fault.target].result()
            latest[fault.target] = pool.submit(_suffer, fault, chance.uniform(0, fault.longest))
            struck[fault.kind] += 1
            time.sleep(chance.uniform(0, 2 * gap))
        for healing in latest.values():
            healing.result()
    return struck


def _suffer(fault, seconds):
    heal = fault.strike()
    time.sleep(seconds)
    heal()
    if isinstance(fault.target, Node):
        eventually(fault.target.is_up, 120)

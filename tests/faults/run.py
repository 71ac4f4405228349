"""A fault run from start to end: load, faults, calm, and the evidence."""

import json
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import psycopg

from tests.faults import checker
from tests.faults.checker import Evidence
from tests.faults.cluster import Cluster
from tests.faults.injection import inject
from tests.faults.load import Load
from tests.support.cli import Cli, invoke
from tests.support.clock import eventually


class Outcome(NamedTuple):
    evidence: Evidence
    struck: Counter
    cuts: int
    archived: int
    """How many events were packed while the faults struck."""
    seconds_to_settle: float
    died: list[str]

    @property
    def violations(self):
        return checker.violations(self.evidence) + [f"{name} ended unasked" for name in self.died]


def fault_run(folder, seed, faults, gap, patience=90, most_seconds=3600):
    """The programs' logs are left in `folder`."""
    with Cluster(folder) as cluster, Load(cluster.start(), seed) as load:
        struck = inject(cluster, seed, faults, gap, most_seconds)
        eventually(cluster.is_up)
        with psycopg.connect(cluster.postgres.url) as database:
            [[archived]] = database.execute("SELECT max(last) FROM flowledger.event_packs")
        load.stop_sending()
        started = time.monotonic()
        evidence = _once_settled(load, patience)
        seconds = time.monotonic() - started
        evidence.audit = json.loads(
            invoke("audit", "verify", "--json", **Cli(load.admin).variables).out
        )
        with suppress(AssertionError):  # the checker says what is missing
            eventually(lambda: not any(checker.deliveries(evidence)), patience)
        cluster.is_up()
        died = [node.name for node in cluster.nodes if node.died]
        cuts = sum(proxy.cuts for proxy in cluster.proxies)
        return Outcome(evidence, struck, cuts, archived or 0, seconds, died)


def _once_settled(load, patience):
    noted = (load.acknowledged, load.triggers, load.refusals, load.from_kafka, load.from_feed)
    evidence, deadline = (
        Evidence([], [], *noted, datetime.now(UTC), {}),
        time.monotonic() + patience,
    )

    def look():
        """The journal first: each line of it must have its claim among the events."""
        evidence.journal = [tuple(line.split()) for line in load.journal.read_text().splitlines()]
        lines = load.admin.send("GET", "/ledger/events", after=len(evidence.events), delivered=True)
        evidence.events += map(json.loads, lines.raise_for_status().content.splitlines())

    look()
    waits = (checker.stuck, checker.triggers, checker.ticks)
    while any(any(check(evidence)) for check in waits) and time.monotonic() < deadline:
        time.sleep(0.3)
        look()
    look()
    return evidence

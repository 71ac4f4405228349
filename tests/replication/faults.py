"""The example's mirror under a bank's load, while its task, server and databases are killed.

Each transaction adds one amount to four tables, so a reader who finds their sums unequal has seen
half of one, or a change that was lost or applied twice.
"""

import random
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil
import yaml
from sqlalchemy.exc import DBAPIError

from tests.support.cli import Cli
from tests.support.clock import eventually
from tests.support.servers import ServerProcess, agents_of
from tests.support.sources import mariadb_server, postgres_server
from tests.task_types.warehouse import execute

EXAMPLE = Path(__file__).parents[2] / "examples/mirror/workflow.yaml"
FAULTS = ("task", "server", "source", "target", "version")
PATIENCE = 90

_SUMS = """
    SELECT (SELECT sum(abalance) FROM {0}pgbench_accounts), (SELECT sum(bbalance) FROM
        {0}pgbench_branches), (SELECT sum(tbalance) FROM {0}pgbench_tellers),
        coalesce(sum(delta), 0), count(*) FROM {0}pgbench_history
"""
_MARIADB_BANK = """BEGIN NOT ATOMIC
    CREATE TABLE pgbench_accounts (aid int PRIMARY KEY) SELECT seq aid, 0 abalance FROM seq_1_to_99;
    CREATE TABLE pgbench_tellers (tid int PRIMARY KEY) SELECT seq tid, 0 tbalance FROM seq_1_to_10;
    CREATE TABLE pgbench_branches (bid int PRIMARY KEY) SELECT 1 bid, 0 bbalance;
    CREATE TABLE pgbench_history (delta int);
END"""
_MARIADB_LOAD = """BEGIN NOT ATOMIC FOR n IN 1..50 DO
    SET @delta = floor(rand() * 1000) - 500, @aid = 1 + floor(rand() * 99);
    START TRANSACTION;
    UPDATE pgbench_accounts SET abalance = abalance + @delta WHERE aid = @aid;
    UPDATE pgbench_tellers SET tbalance = tbalance + @delta WHERE tid = 1 + @aid % 10;
    UPDATE pgbench_branches SET bbalance = bbalance + @delta;
    INSERT INTO pgbench_history VALUES (@delta);
    COMMIT; DO sleep(0.003);
END FOR; END"""


class Outcome(NamedTuple):
    struck: Counter
    transactions: int
    reads: int
    violations: list


def fault_run(folder, seed, faults, source="postgresql", target="postgresql"):
    with ExitStack() as stack:
        run = _Run(stack, folder, source, target)
        pick, struck = random.Random(seed), Counter()
        with _repeating(run.load), _repeating(run.read):
            while struck.total() < faults:
                for fault in pick.sample(FAULTS, len(FAULTS))[: faults - struck.total()]:
                    if not struck or pick.random() < 0.7:  # or it strikes during the recovery
                        run.await_progress()
                    time.sleep(pick.random() / 2)
                    run.strike(fault)
                    struck[fault] += 1
            run.await_progress()
            run.cli("task", "compare", "mirror.shop")
        expected = execute(run.urls["shop"], _SUMS.format(""))
        eventually(
            lambda: execute(run.urls["warehouse"], _SUMS.format("raw.")) == expected, PATIENCE
        )
        run.cli("task", "offline", "mirror.shop")
        if source == "postgresql":
            left = "SELECT 1 FROM pg_replication_slots UNION ALL SELECT 1 FROM pg_publication"
            eventually(lambda: not execute(run.urls["shop"], left), PATIENCE)
        return Outcome(struck, expected[0][-1], run.reads, run.violations)


class _Run:
    def __init__(self, stack, folder, source, target):
        self._stack, self._data, self._engine = stack, folder / "data", source
        self._databases = {"source": self._database(source), "target": self._database(target)}
        shop, warehouse = (each.create() for each in self._databases.values())
        self.urls = {"shop": shop, "warehouse": warehouse}
        self.reads, self.violations, self._seen, self._versions = 0, [], 0, 0
        if source == "postgresql":
            assert self._databases["source"].pgbench(shop, "--initialize").wait() == 0
        else:
            execute(shop, _MARIADB_BANK)
        self._start_server()
        for name, url in self.urls.items():
            self.cli("source", "set", name, stdin=url)
        self._apply()

    def load(self):
        if self._engine == "postgresql":
            options = "--no-vacuum", "--client=2", "--rate=200", "--time=1"
            self._databases["source"].pgbench(self.urls["shop"], *options).wait()
        else:
            execute(self.urls["shop"], _MARIADB_LOAD)

    def read(self):
        [(*sums, count)] = execute(self.urls["warehouse"], _SUMS.format("raw."))
        if count and (len(set(sums)) > 1 or count < self._seen):
            self.violations.append(f"After {self._seen} transactions: {count}, with sums {sums}.")
        self.reads, self._seen = self.reads + 1, count

    def await_progress(self):
        reads = self.reads
        eventually(lambda: self.reads > reads + 1, PATIENCE)
        seen = self._seen
        try:
            eventually(lambda: self._seen > seen, PATIENCE)
        except AssertionError:
            raise AssertionError(self.cli("logs", "mirror.shop").out[-4000:]) from None

    def strike(self, fault):
        if fault == "version":
            self._apply()
        elif fault == "task":
            with suppress(psutil.NoSuchProcess):
                eventually(self._runner, PATIENCE).kill()
        elif fault == "server":
            self._server.kill()
            self._start_server()
        else:
            self._databases[fault].kill()
            self._databases[fault].start()

    def _database(self, engine):
        binlog = "--log-bin=binlog", "--server-id=1", "--binlog-format=ROW"
        started = postgres_server() if engine == "postgresql" else mariadb_server(*binlog)
        return self._stack.enter_context(started)

    def _start_server(self):
        self._server = self._stack.enter_context(ServerProcess(self._data, {}))
        self.cli = Cli(self._server.admin)

    def _apply(self):
        file, self._versions = yaml.safe_load(EXAMPLE.read_text()), self._versions + 1
        file["tasks"]["shop"] |= {"retry_delay": "100ms", "params": {"version": self._versions}}
        self._server.admin.post("apply", file, submit=True)

    def _runner(self):
        """Of the processes under this installation's agents, only it has loaded Arrow."""
        with suppress(psutil.Error):
            for agent in agents_of(self._data):
                for process in agent.children(recursive=True):
                    if any("libarrow" in each.path for each in process.memory_maps()):
                        return process
        return None


@contextmanager
def _repeating(step):
    def repeat():
        while not stop.wait(0.05):
            with suppress(DBAPIError):  # its database has been killed, or has no tables yet
                step()

    stop, thread = threading.Event(), threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()

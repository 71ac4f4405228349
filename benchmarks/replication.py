"""A mirror beside PostgreSQL's own subscription. `python -m benchmarks.replication [ROWS]`.

Each works off the same backlog, from one server into another, and is timed from the moment that it
takes its slot until a last row shows. The mirror's runner has a process of its own, as in a worker.
"""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import count
from pathlib import Path
from statistics import quantiles

import psycopg

from benchmarks.figures import Figure
from domain.task_types.replicate import slot_of
from infra.worker.jobs import Job
from tests.support.clock import eventually
from tests.support.sources import postgres_server

_TABLES = """
    CREATE TABLE t (id bigint PRIMARY KEY, n int, amount numeric(12, 2), x float8, is_paid boolean,
        day date, at timestamptz, note text);
    CREATE TABLE marks (id int PRIMARY KEY)
"""
_INSERT = """
    INSERT INTO t SELECT i, i % 1000, i / 7.0, i / 3.0, i % 2 = 0, date '2020-01-01' + i % 2000,
        clock_timestamp(), md5(i::text) FROM generate_series({}, {}) AS i
"""
_PATIENCE = 1800
_marks = count()

Follower = Callable[[], AbstractContextManager[object]]


def figures(rows: int = 500_000) -> Iterator[Figure]:
    settings = {"shared_buffers": "256MB", "max_wal_size": "8GB", "wal_retrieve_retry_interval": 50}
    with postgres_server(**settings) as origin, postgres_server(**settings) as warehouse:
        urls = {"shop": origin.create(), "warehouse": warehouse.create()}
        source, ours, theirs = (
            psycopg.connect(conninfo, autocommit=True)
            for conninfo in (
                origin.conninfo(urls["shop"]),
                warehouse.conninfo(urls["warehouse"]),
                warehouse.conninfo(warehouse.create()),
            )
        )
        source.execute(f"{_TABLES}; CREATE PUBLICATION own FOR ALL TABLES")
        source.execute("SET synchronous_commit = off")
        theirs.execute(_TABLES)
        theirs.execute(
            f"CREATE SUBSCRIPTION own CONNECTION '{origin.conninfo(urls['shop'])}' PUBLICATION own "
            "WITH (enabled = false, copy_data = false)"
        )
        ends = {"from": {"source": "shop", "tables": "*"}, "to": {"source": "warehouse"}}
        job = Job("1", "p", "replicate", "", {"task_id": "benchmark"}, urls, settings=ends)
        slot = slot_of(job.task_id)

        @contextmanager
        def subscribed() -> Iterator[None]:
            theirs.execute("ALTER SUBSCRIPTION own ENABLE")
            yield
            theirs.execute("ALTER SUBSCRIPTION own DISABLE")

        def seconds(follower: Follower, slot: str, target: psycopg.Connection, mark: int) -> float:
            target.execute("CHECKPOINT")
            with follower():
                _await(source, f"pg_replication_slots WHERE slot_name = '{slot}' AND active")
                start = time.perf_counter()
                _await(target, f"marks WHERE id = {mark}")
                return time.perf_counter() - start

        with _mirroring(job):
            _await(ours, "pg_tables WHERE tablename = 'marks'")
        one_by_one = f"FOR k IN {rows + 1}..{2 * rows} LOOP {_INSERT.format('k', 'k')}; COMMIT; END"
        for name, unit, share, change in (
            ("inserts", "rows/s", 0.5, _INSERT.format(1, rows)),
            ("updates", "rows/s", 1, "UPDATE t SET n = n + 1"),
            ("one-row transactions", "commits/s", 1, f"DO $$ BEGIN {one_by_one} LOOP; END $$"),
        ):
            source.execute(change)
            mark = _mark(source)
            own = rows / seconds(subscribed, "own", theirs, mark)
            mirrored = rows / seconds(lambda: _mirroring(job), slot, ours, mark)
            yield Figure(f"Following {name}, a subscription", own, unit)
            yield Figure(f"Following {name}, a mirror", mirrored, unit, round(share * own))
        sums = "SELECT count(*), sum(n), sum(amount), max(at) FROM t"
        assert len({each.execute(sums).fetchone() for each in (source, ours, theirs)}) == 1
        theirs.execute("DROP SUBSCRIPTION own")

        with _mirroring(job) as process:
            _await(ours, f"marks WHERE id = {_mark(source)}")
            lags = _lags(source, ours, 2 * rows + 1, min(rows // 10, 30_000))
            yield Figure("Lag at 1,000 transactions a second, 95th percentile", lags[-1], "s", 1)
            source.execute(_INSERT.format(3 * rows, 13 * rows))
            _await(ours, f"marks WHERE id = {_mark(source)}")
            yield Figure(
                "Ten times the rows in one transaction, peak", _peak_mb(process), "MB", 300
            )


def _run(job: Job) -> None:
    from infra.task_types import replicate
    from infra.worker.running import RunningTask

    sys.stdout = sys.stderr
    replicate.run(RunningTask(job))


@contextmanager
def _mirroring(job: Job) -> Iterator[int]:
    process = multiprocessing.get_context("spawn").Process(target=_run, args=[job])
    process.start()
    try:
        yield process.pid
    finally:
        process.kill()
        process.join()


def _mark(source: psycopg.Connection) -> int:
    source.execute(f"SET LOCAL synchronous_commit = on; INSERT INTO marks VALUES ({next(_marks)})")
    return source.execute("SELECT max(id) FROM marks").fetchone()[0]


def _await(database: psycopg.Connection, rows: str) -> None:
    eventually(lambda: database.execute(f"SELECT 1 FROM {rows}").fetchone(), _PATIENCE)


def _lags(
    source: psycopg.Connection, target: psycopg.Connection, first: int, total: int
) -> list[float]:
    """Quantiles of the time from each row's insert until a reader of the target finds it."""

    def write() -> None:
        start = time.perf_counter()
        for done in range(total):
            time.sleep(max(start + done / 1000 - time.perf_counter(), 0))
            source.execute(_INSERT.format(first + done, first + done))

    (writer := threading.Thread(target=write)).start()
    lags: list[float] = []
    while len(lags) < total:
        query = "SELECT extract(epoch FROM clock_timestamp() - at)::float8 FROM t WHERE id >= %s"
        lags += (lag for (lag,) in target.execute(query, [first + len(lags)], prepare=False))
        time.sleep(0.02)
    writer.join()
    return quantiles(lags, n=20)


def _peak_mb(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


if __name__ == "__main__":
    for figure in figures(*map(int, sys.argv[1:])):
        print(figure, flush=True)

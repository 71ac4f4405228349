"""A sync from every engine and format to every other, narrow and wide, in CPU time.

That is the time of the task and of both databases, for each value. SYNC_VALUES is how many a sync
copies, and SYNC_PAIRS a pattern for the names of the figures that are wanted.
"""

import io
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, chdir, redirect_stdout, suppress
from itertools import count, product
from pathlib import Path

import psutil

from benchmarks.figures import Figure
from infra.task_types import sync
from infra.worker.jobs import Job
from infra.worker.running import RunningTask
from tests.support.sources import mariadb_program, mariadb_server, postgres_server

VALUES = int(os.environ.get("SYNC_VALUES", "160000"))
ENDS = ["postgresql", *["mysql"] * bool(mariadb_program()), "sqlite", "duckdb"]
ENDS += ["csv", "jsonl", "parquet"]
SHAPES = {"narrow": 1, "wide": 10}
"""How many times a row has the mixed columns."""
MIXED = {
    "id": ("integer", "n::bigint"),
    "customer": ("integer", "(n % 50000 * 7919 % 50000)::int"),
    "amount": ("decimal(12,2)", "(n % 999983 / 100.0)::numeric(12,2)"),
    "score": ("float", "n % 100003 / 7::float8"),
    "is_paid": ("boolean", "n % 3 = 0"),
    "day": ("date", "date '2020-01-01' + n % 2000"),
    "at": ("timestamptz", "timestamptz '2020-01-01 00:00Z' + n * interval '1.000123 s'"),
    "note": ("text", "CASE WHEN n % 10 > 0 THEN md5(n::text) END"),
}


def mixed(rows: int, times: int = 1) -> str:
    """A query of PostgreSQL."""
    listed = (f"{sql} AS {name}{n or ''}" for n in range(times) for name, (_, sql) in MIXED.items())
    return f"SELECT {', '.join(listed)} FROM generate_series(1, {rows}) AS n"


def figures() -> Iterator[Figure]:
    wanted, numbers = re.compile(os.environ.get("SYNC_PAIRS", "")), count()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(chdir(folder))
        os.environ["FLOWLEDGER_OUTPUT"] = str(folder / "outputs")
        urls = {"postgresql": stack.enter_context(postgres_server(wal_level="replica")).create()}
        if "mysql" in ENDS:
            urls["mysql"] = stack.enter_context(mariadb_server()).create()

        def new(kind: str) -> dict[str, str]:
            name = f"t{next(numbers)}"
            if kind in ("sqlite", "duckdb"):
                urls[name] = f"{kind}:///{folder / name}"
            elif kind in urls:
                urls[name] = urls[kind]
            else:
                return {"file": str(folder / f"{name}.{kind}")}
            return {"source": name, "table": name}

        def seconds(origin: dict[str, str], to: dict[str, str], rows: int, **more: object) -> float:
            settings, start = {"from": origin, "to": to, **more}, _cpu_seconds()
            job = Job("1", "p", "sync", "", {}, urls, settings=settings, sources=list(urls))
            with redirect_stdout(io.StringIO()):
                sync.run(RunningTask(job))
            assert (folder / "outputs").read_text() == f"rows={rows}\n"
            return _cpu_seconds() - start

        for shape, times in SHAPES.items():
            rows, origins = VALUES // times // len(MIXED), {}
            types = {f"{name}{n or ''}": MIXED[name][0] for n in range(times) for name in MIXED}
            for kind, to in product(ENDS, ENDS):
                if not wanted.search(name := f"{kind} to {to}, {shape}"):
                    continue
                if kind not in origins:
                    origins[kind] = new(kind)
                    made = {"source": "postgresql", "query": mixed(rows, times)}
                    seconds(made, origins[kind], rows)
                taken = seconds(origins[kind], new(to), rows, types=types)
                yield Figure(name, taken / VALUES * 1e6, "µs a value")

        if wanted.search(name := "1,000 files of 20 rows into postgresql"):
            (files := folder / "files").mkdir()
            for n in range(1000):  # each has half of the keys of the one before
                lines = (f"{key},{n}\n" for key in range(10 * n, 10 * n + 20))
                (files / f"{n:04}.csv").write_text("id,file\n" + "".join(lines))
            for suffix, more in (("", {}), (", with key", {"key": "id"})):
                taken = seconds({"file": f"{files}/*.csv"}, new("postgresql"), 20_000, **more)
                yield Figure(name + suffix, taken, "s")


def _cpu_seconds() -> float:
    """Of this process and its servers, with their processes that have ended."""
    time.sleep(0.02)  # for a backend to end, or it could be counted twice or not at all
    total = time.process_time()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total

"""Syncs out of PostgreSQL, beside bare pipes of `psql` and the quickest peers.

SYNC_ROWS is the number of rows, and SYNC_ROUNDS of the turns that each takes.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import psycopg
import pyarrow.parquet as pq

from benchmarks.figures import Figure
from benchmarks.installation import Installation, installation
from benchmarks.peers.environments import installed, variables
from benchmarks.sync import peak_mb
from benchmarks.sync_pairs import MIXED, mixed
from benchmarks.workloads import submit
from tests.support.redis import free_port
from tests.support.sources import postgres_server

ROWS = int(os.environ.get("SYNC_ROWS", "2000000"))
ROUNDS = int(os.environ.get("SYNC_ROUNDS", "3"))

_PEERS = ["adbc-driver-postgresql", "connectorx", "dlt[parquet,sql_database]", "psycopg[binary]"]
_LOADERS = Path(__file__).with_name("peers") / "programs/loaders.py"
_ORIGIN, _TARGET = ({"source": "shop", "table": name} for name in ("origin", "target"))
_MERGE = (
    "MERGE INTO target USING stage ON target.id = stage.id WHEN MATCHED THEN UPDATE SET "
    + ", ".join(f"{name} = stage.{name}" for name in MIXED if name != "id")
    + f" WHEN NOT MATCHED THEN INSERT VALUES ({', '.join(f'stage.{name}' for name in MIXED)})"
)


def figures() -> Iterator[Figure]:
    programs, port = installed("loaders", *_PEERS), free_port()
    settings = {"wal_level": "replica", "listen_addresses": "127.0.0.1", "port": port}
    with (
        tempfile.TemporaryDirectory() as name,
        postgres_server(**settings) as postgres,
        installation() as server,
    ):
        login, _, rest = postgres.create().partition("@")
        url = f"{login}@127.0.0.1:{port}{rest.partition('?')[0]}"  # ConnectorX takes no socket
        with psycopg.connect(url, autocommit=True) as database:
            yield from _Bench(server, database, url, Path(name), programs).figures()


class _Bench:
    def __init__(
        self,
        server: Installation,
        database: psycopg.Connection,
        url: str,
        folder: Path,
        programs: Path,
    ) -> None:
        self._server, self._execute, self._url = server, database.execute, url
        self._folder, self._programs, self._numbers = folder, programs, count()
        self._parquet = {"file": str(folder / "out.parquet")}
        server.client.call("PUT", "sources/shop", {"url": url})
        self._execute(f"CREATE TABLE origin AS {mixed(ROWS)}; CREATE TABLE target (LIKE origin)")
        self._execute("VACUUM (FREEZE, ANALYZE) origin")

    def figures(self) -> Iterator[Figure]:
        self._sync(self._parquet, {"source": "shop", "query": mixed(1)})  # starts the template
        copy = "COPY {} FROM STDIN (FORMAT binary)".format
        pipe, ours = _medians(
            partial(self._into_table, 0, partial(self._pipe, copy("target"))),
            partial(self._into_table, 0, partial(self._sync, _TARGET)),
        )
        yield Figure("PostgreSQL to PostgreSQL, a binary COPY pipe", pipe, "s")
        yield Figure("PostgreSQL to PostgreSQL, sync", ours, "s", round(1.25 * pipe, 2))

        adbc, dlt, ours = _medians(
            partial(self._peer, "adbc"),
            partial(self._peer, "dlt"),
            partial(self._sync, self._parquet),
        )
        assert pq.read_metadata(self._parquet["file"]).num_rows == ROWS
        yield Figure("PostgreSQL to Parquet, ADBC", adbc, "s")
        yield Figure("PostgreSQL to Parquet, dlt with ConnectorX", dlt, "s")
        yield Figure("PostgreSQL to Parquet, sync", ours, "s", round(min(adbc, dlt), 2))

        tenfold = {"source": "shop", "query": "SELECT origin.* FROM origin, generate_series(1, 10)"}
        for name, to in (("PostgreSQL", _TARGET), ("Parquet", self._parquet)):
            peak = peak_mb(self._server, self._workflow(to, tenfold))
            yield Figure(f"Ten times the rows to {name}, peak memory", peak, "MB", 300)

        self._execute("TRUNCATE target; ALTER TABLE target ADD PRIMARY KEY (id)")
        steps = ["CREATE TEMPORARY TABLE stage (LIKE target)", copy("stage"), _MERGE]
        bare = self._into_table(ROWS // 2, partial(self._pipe, *steps))
        ours = self._into_table(ROWS // 2, partial(self._sync, _TARGET, key="id"))
        yield Figure("With key, half of them new, a COPY pipe and MERGE", bare, "s")
        yield Figure("With key, half of them new, sync", ours, "s", round(1.3 * bare, 2))

    def _into_table(self, held: int, load: Callable[[], float]) -> float:
        self._execute(f"TRUNCATE target; INSERT INTO target SELECT * FROM origin LIMIT {held}")
        self._execute("ANALYZE target (id); CHECKPOINT")
        taken = load()
        assert self._execute("SELECT count(*) FROM target").fetchone() == (ROWS,)
        return taken

    def _pipe(self, *statements: str) -> float:
        psql, start = ["psql", "-qX1", "-vON_ERROR_STOP=1", self._url], time.perf_counter()
        out = [*psql, "-cCOPY origin TO STDOUT (FORMAT binary)"]
        with subprocess.Popen(out, stdout=subprocess.PIPE) as origin:
            into = [*psql, *(f"-c{each}" for each in statements)]
            subprocess.run(into, stdin=origin.stdout, check=True)
        return time.perf_counter() - start

    def _peer(self, name: str) -> float:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            command = [self._programs / "python", "-I", _LOADERS, name, self._url, folder]
            quiet = {"RUNTIME__DLTHUB_TELEMETRY": "false", "RUNTIME__LOG_LEVEL": "ERROR"}
            env = variables(self._programs, Path(folder)) | quiet
            taken, rows = subprocess.check_output(command, env=env, cwd=folder).split()
        assert int(rows) == ROWS
        return float(taken)

    def _workflow(self, to: dict[str, str], origin: dict[str, str], **settings: str) -> str:
        task = {"type": "sync", "from": origin, "to": to, **settings}
        return submit(self._server.client, {f"load{next(self._numbers)}": task})

    def _sync(self, to: dict[str, str], origin: dict[str, str] = _ORIGIN, **settings: str) -> float:
        client, workflow = self._server.client, self._workflow(to, origin, **settings)
        start = time.perf_counter()
        run = client.post(f"workflows/{workflow}/run")["id"]
        assert client.get(f"runs/{run}?wait=60")["state"] == "succeeded"
        return time.perf_counter() - start


def _medians(*measures: Callable[[], float]) -> Iterator[float]:
    """In turns, so that all meet the same machine."""
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return map(median, zip(*rounds, strict=True))

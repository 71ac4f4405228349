"""What a task costs the database, by PostgreSQL's own counts, over a backfill of shell tasks."""

import tempfile
from collections import Counter
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

import psycopg

from benchmarks.figures import Figure
from benchmarks.installation import installation
from benchmarks.workloads import DAILY, chain, run_to_end, submit
from infra.postgres.embedded import embedded_postgres

TASKS, DAYS = 20, 200
FIRST_DAY = date(2024, 1, 1)

_ROWS = "n_tup_ins + n_tup_upd + n_tup_del"
_BYTES = "pg_total_relation_size(relid)"


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as parent, embedded_postgres(Path(parent, "pg")) as url:
        folder = Path(parent, "data")
        with installation(folder, database_url=url) as server:
            workflow = submit(server.client, chain(TASKS), schedule=DAILY)
        rows, stored = _by_table(url, _ROWS), _packed(url)
        with installation(folder, database_url=url) as server:
            days = {"from": FIRST_DAY, "to": FIRST_DAY + timedelta(days=DAYS - 1)}
            run_to_end(server.client, "backfills", TASKS * DAYS, {"workflow": workflow, **days})
        # A connection reports its counts as it closes, so the server has stopped by now.
        yield from _for_a_task("Written", _by_table(url, _ROWS) - rows, "rows", 13)
        yield from _for_a_task("Stored, in service", _by_table(url, _BYTES) - stored, "bytes")
        yield from _for_a_task("Stored, after VACUUM FULL", _packed(url) - stored, "bytes", 5000)


def _by_table(url: str, measure: str) -> Counter[str]:
    with psycopg.connect(url) as connection:
        query = f"SELECT relname, {measure} FROM pg_stat_user_tables"
        return Counter(dict(connection.execute(query).fetchall()))


def _packed(url: str) -> Counter[str]:
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("VACUUM FULL")
    return _by_table(url, _BYTES)


def _for_a_task(
    name: str, amounts: Counter[str], unit: str, target: int | None = None
) -> Iterator[Figure]:
    yield Figure(name, amounts.total() / (TASKS * DAYS), unit, target)
    for table, amount in amounts.most_common():
        if amount > amounts.total() / 100:
            yield Figure(f"  {table}", amount / (TASKS * DAYS), unit)

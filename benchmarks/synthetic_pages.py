"""Lists of 1.25 million archived instances, on a synthetic history that is quick to make.

10,000 tasks really run for one day, and are archived. Their packed rows are then copied to 124
earlier days. The copies have no events, so this times only the lists, which read none.
`archived_pages` times every kind of page, on a real history.
"""

import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import date, datetime, timedelta
from pathlib import Path
from random import Random

import orjson

from api.composition import open_ledger
from benchmarks import size
from benchmarks.archived_pages import TARGET_MS
from benchmarks.client import Client
from benchmarks.figures import Figure
from benchmarks.installation import installation
from benchmarks.storage import archive
from benchmarks.workloads import run_to_end
from domain.kernel.indexes import instant_key
from infra.postgres.embedded import embedded_postgres
from projections.instances import PACKED_INSTANCES
from projections.tables import Connection, Row

WORKFLOWS, TASKS_A_WORKFLOW, DAYS = 10, 1000, 125
DAYS_A_COPY = 31
LAST_DAY, RETIRED_ON = date(2024, 6, 1), date(2023, 6, 1)


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as parent, embedded_postgres(Path(parent, "pg")) as url:
        build(Path(parent, "data"), url)
        with installation(Path(parent, "data"), database_url=url) as server:
            for name, paths in pages(server.client):
                yield size.page(server.client, name, paths)._replace(target=TARGET_MS)


def build(folder: Path, url: str) -> None:
    with installation(folder, database_url=url) as server:
        _run_one_day(server.client)
        archive(server)
    start = time.perf_counter()
    with closing(open_ledger(url)) as ledger, ledger.datastore.connect() as connection:
        count = _copy_to_earlier_days(connection)
        connection.execute("VACUUM ANALYZE")
    print(f"{count:,} instances, copied in {time.perf_counter() - start:.0f} s:")


def pages(client: Client) -> Iterator[tuple[str, list[str]]]:
    chance, run = Random(1), client.get("runs?limit=1")["items"][0]["id"]

    def day() -> date:
        return LAST_DAY - timedelta(days=chance.randrange(DAYS - 1))

    for name, query in {
        "A deep page": lambda: f"to={day()}",
        "Of a task": lambda: f"task=w{chance.randrange(WORKFLOWS)}.t{chance.randrange(1000)}",
        "In a rare state": lambda: "state=killed",
        "Of a backfill": lambda: f"run={run}&to={day()}",
        "Of a backfill, by tag": lambda: f"run={run}&q=tag:g{chance.randrange(50)}",
        "By tag": lambda: f"q=tag:g{chance.randrange(50)}",
        "By tag, a deep page": lambda: f"q=tag:g{chance.randrange(50)}&to={day()}",
        "Of a workflow, a deep page": lambda: f"q=w{chance.randrange(1, WORKFLOWS)}&to={day()}",
        "Of a workflow that is behind all others": lambda: "q=w0",
        "By a type that nearly all have": lambda: f"q=type:virtual&to={day()}",
        "By a type whose tasks never ran": lambda: "q=type:shell",
    }.items():
        yield name, [f"instances?{query()}" for _ in range(size.SAMPLES)]


def _run_one_day(client: Client) -> None:
    idle = {f"t{n}": {"type": "shell", "code": "true"} for n in range(TASKS_A_WORKFLOW)}
    client.post("apply?submit=true", {"workflow": "idle", "tasks": idle})
    tasks = {f"t{n}": {"type": "virtual", "tags": [f"g{n % 50}"]} for n in range(TASKS_A_WORKFLOW)}
    for number in range(WORKFLOWS):
        name, day = f"w{number}", LAST_DAY if number else RETIRED_ON
        schedule = {"cycle": "day", "at": "02:00", "end": day}
        client.post("apply?submit=true", {"workflow": name, "tasks": tasks, "schedule": schedule})
        run_to_end(client, "backfills", len(tasks), {"workflow": name, "from": day, "to": day})


def _copy_to_earlier_days(connection: Connection) -> int:
    real = [orjson.loads(row) for _, row in PACKED_INSTANCES.map().scan(connection)]
    for start in range(1, DAYS, DAYS_A_COPY):
        days = range(start, min(DAYS, start + DAYS_A_COPY))
        rows = [row for ago in days for row in _copies(real, ago)]
        PACKED_INSTANCES.update(connection, rows, are_kept=True)
    return len(real) * DAYS


def _copies(real: list[Row], days_ago: int) -> Iterator[Row]:
    """Without their entries in scheduling's indexes, which no list reads."""
    times = {
        at: instant_key(datetime.fromisoformat(at) - timedelta(days=days_ago))
        for at in {row["scheduled_at"] for row in real}
    }
    for row in real:
        own = {
            "id": f"instance_{days_ago:03x}{row['id'][-17:]}",
            "scheduled_at": times[row["scheduled_at"]],
        }
        kept = {column: row[column] for column in ("project", "task_id", "run", "state", "kind")}
        yield kept | own | {"view": row["view"] | own}

"""Big commands and big moments, and how long a small command waits behind them."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, date, datetime, timedelta
from itertools import count

from benchmarks.client import Client
from benchmarks.figures import Figure
from benchmarks.installation import installation
from benchmarks.workloads import DAILY, chain, seconds, submit, task

FAR_OFF = {"cycle": "once", "at": "2099-01-01 00:00"}

_saves = count()


def figures() -> Iterator[Figure]:
    for measure in (applying, one_second_of_ticks, a_big_backfill):
        with installation() as server:
            submit(server.client, chain(3), schedule=FAR_OFF)
            yield from measure(server.client)


def applying(client: Client) -> Iterator[Figure]:
    for size in (1000, 10_000):
        tasks, start = chain(size), time.perf_counter()
        workflow = submit(client, tasks, schedule=FAR_OFF)
        yield Figure(
            f"Apply and submit {size:,} tasks", time.perf_counter() - start, "s", size / 1000
        )
        names = [f"{workflow}.{name}" for name in tasks]
        for operation, options in {"priority": {"priority": 5}, "submit": {}, "freeze": {}}.items():
            start = time.perf_counter()
            client.post("batches", {"operation": operation, "tasks": names, **options})
            yield Figure(
                f"Batch {operation} of {size:,} tasks",
                time.perf_counter() - start,
                "s",
                size / 1000,
            )


def one_second_of_ticks(client: Client) -> Iterator[Figure]:
    """Nothing of a tick starts before all of it is made, so the first start marks the end."""
    tick = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=25)
    for _ in range(10):
        tasks = {f"t{n}": task() for n in range(1000)}
        workflow = submit(client, tasks, schedule={"cycle": "once", "at": tick.isoformat()})
    time.sleep((tick - datetime.now(UTC)).total_seconds() - 2)
    path = "history?type=instance.started&order=oldest&limit=1&from=" + tick.strftime("%FT%TZ")
    slowest = slowest_save_ms(client, until=lambda: client.get(path)["items"])
    runs = client.get(f"runs?workflow={workflow}")["items"]
    if sum(client.get(f"runs/{runs[0]['id']}")["counts"].values()) != 1000:
        raise RuntimeError("Instances are missing.")
    first_start = datetime.fromisoformat(client.get(path)["items"][0]["time"])
    yield Figure("10,000 tasks due at once: all made", (first_start - tick).total_seconds(), "s", 3)
    yield Figure("  the slowest save meanwhile", slowest, "ms", 250)
    for run in client.get("runs?state=running")["items"]:  # so that they slow nothing after this
        client.get(f"runs/{run['id']}?wait=600")


def a_big_backfill(client: Client) -> Iterator[Figure]:
    workflow, first = submit(client, chain(100), schedule=DAILY), date(2020, 1, 1)
    request = {"workflow": workflow, "from": first, "to": first + timedelta(days=999)}
    starter, start = client.another(), time.perf_counter()
    starter.send("POST", "backfills", request)

    def is_made() -> bool:
        return any(not run["unmade"] for run in client.get(f"runs?workflow={workflow}")["items"])

    slowest = slowest_save_ms(client, until=is_made)
    starter.receive()
    yield Figure("Backfill of 100,000 instances: all made", time.perf_counter() - start, "s")
    yield Figure("  the slowest save meanwhile", slowest, "ms", 250)


def slowest_save_ms(client: Client, until: Callable[[], object]) -> float:
    def save() -> None:
        client.call("PUT", "tasks/probe", {"type": "shell", "code": f"echo {next(_saves)}"})

    slowest = 0.0
    while not until():
        slowest = max(slowest, seconds(save))
        time.sleep(0.03)
    return slowest * 1000

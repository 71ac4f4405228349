"""How fast history is archived, and how long commands wait meanwhile."""

import subprocess
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from itertools import count

from benchmarks.client import Client
from benchmarks.figures import Figure
from benchmarks.installation import FLOWLEDGER, environment, installation
from benchmarks.workloads import DAILY, chain, run_to_end, seconds, submit

TASKS, DAYS = 20, 1000
FIRST_DAY = date(2024, 1, 1)

_numbers = count()


def figures(days: int = DAYS) -> Iterator[Figure]:
    with installation() as server:
        client = server.client
        workflow = submit(client, chain(TASKS), schedule=DAILY)
        period = {"from": FIRST_DAY, "to": FIRST_DAY + timedelta(days=days - 1)}
        run_to_end(client, "backfills", TASKS * days, {"workflow": workflow, **period})
        command = [FLOWLEDGER, "archive", "--older-than", "0s"]
        variables = environment(url=client.url, token=client.token)
        with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as archiving:
            waits = command_seconds(client, lambda: archiving.poll() is None)
        if archiving.returncode:
            raise RuntimeError("Archiving failed.")
        yield Figure("Archived, beside a stream of commands", TASKS * days / sum(waits), "tasks/s")
        yield Figure("The slowest of those commands", max(waits) * 1000, "ms", 250)


def command_seconds(client: Client, goes_on: Callable[[], bool]) -> list[float]:
    """Of each, sent one after another."""
    waits = []
    while goes_on():
        waits.append(seconds(lambda: client.post("/users", {"name": f"u{next(_numbers)}"})))
    return waits

"""How fast a text is erased from archived history, and how long commands wait meanwhile."""

import subprocess
from collections.abc import Iterator
from datetime import timedelta

from benchmarks.archive import FIRST_DAY, TASKS, command_seconds
from benchmarks.figures import Figure
from benchmarks.installation import FLOWLEDGER, environment, installation
from benchmarks.workloads import DAILY, chain, run_to_end, submit

DAYS = 500
TEXT = "ann@example.org"


def figures(days: int = DAYS) -> Iterator[Figure]:
    with installation() as server:
        client = server.client
        variables = environment(url=client.url, token=client.token)
        workflow = submit(client, chain(TASKS), schedule=DAILY, params={"who": ""})
        period = {"from": FIRST_DAY, "to": FIRST_DAY + timedelta(days=days - 1)}
        backfill = {"workflow": workflow, "params": {"who": TEXT}, **period}
        run_to_end(client, "backfills", TASKS * days, backfill)
        archive = [FLOWLEDGER, "archive", "--older-than", "0s"]
        subprocess.run(archive, env=variables, stdout=subprocess.DEVNULL, check=True)

        for what, options in (("Searched", ["--dry-run"]), ("Erased", [])):
            command = [FLOWLEDGER, "erase", "--containing", TEXT, "--reason", "asked", *options]
            with subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL) as erasing:
                waits = command_seconds(client, lambda: erasing.poll() is None)
            if erasing.returncode:
                raise RuntimeError("The erasure failed.")
            rate = TASKS * days / sum(waits)
            yield Figure(f"{what}, beside a stream of commands", rate, "tasks/s")
            yield Figure("The slowest of those commands", max(waits) * 1000, "ms", 250)
        if client.get("erasures")["items"][0]["counts"]["values"] <= TASKS * days:
            raise RuntimeError("Not everything was erased.")

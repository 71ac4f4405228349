"""Pages of history once all of it is archived, on a copy of an installation of the suite `size`.

The suite takes the smaller one. `python -m benchmarks.archived_pages 100` takes that with 100
workflows, which has 1.25 million instances.
"""

import sys
from collections.abc import Iterator
from random import Random

from benchmarks import size
from benchmarks.client import Client
from benchmarks.figures import Figure
from benchmarks.installation import installation
from benchmarks.storage import archive

TARGET_MS = 50


def figures(workflows: int = 10) -> Iterator[Figure]:
    with size.copy_of(size.built(workflows)) as folder, installation(folder) as server:
        archive(server)
        for pages in (size.reading(server.client, workflows), _history(server.client)):
            yield from (figure._replace(target=TARGET_MS) for figure in pages)


def _history(client: Client) -> Iterator[Figure]:
    chance, head = Random(1), client.get("history?limit=1")["items"][0]["position"]
    successes = "history?type=instance.succeeded&limit=1"
    last_success = client.get(successes)["items"][0]["position"]

    def instance() -> str:
        path = f"{successes}&order=oldest&from={chance.randrange(last_success)}"
        return str(client.get(path)["items"][0]["subject"])

    def command() -> str:
        path = f"history?limit=1&to={chance.randrange(1, head)}"
        return str(client.get(path)["items"][0]["batch"])

    for name, path in {
        "An instance": lambda: f"instances/{instance()}",
        "Provenance": lambda: f"instances/{instance()}/provenance",
        "Operation log of an instance": lambda: f"history?subject={instance()}",
        "Operation log of a command": lambda: f"history?batch={command()}",
        "Operation log of runs": lambda: f"history?type=run.*&to={chance.randrange(1, head)}",
        "Feed": lambda: f"/events?after={chance.randrange(head)}",
    }.items():
        yield size.page(client, name, (path() for _ in range(size.SAMPLES)))


if __name__ == "__main__":
    for figure in figures(int(sys.argv[1])):
        print(figure, flush=True)

"""Sync tasks, and a way to run them in this process, for tests that ask nothing of a server."""

import os
from pathlib import Path

import pytest

from infra.task_types import sync as runner
from infra.worker.jobs import Job
from infra.worker.running import Failed, RunningTask
from tests.task_types.warehouse import Warehouse


class InProcess:
    """No placeholder is filled, and no earlier attempt is known."""

    def run(self, task, urls):
        settings = {key: value for key, value in task.items() if key != "type"}
        job = Job("1", "p", "sync", "", {}, urls, settings=settings, sources=list(urls))
        runner.run(RunningTask(job))

    def outputs(self, task):
        sources = filter(None, (task[end].get("source") for end in ("from", "to")))
        self.run(task, {name: Warehouse.urls[name] for name in sources})
        lines = Path(os.environ["FLOWLEDGER_OUTPUT"]).read_text().splitlines()
        return dict(line.split("=") for line in lines)

    def failure(self, task):
        with pytest.raises(Failed) as raised:
            self.outputs(task)
        return str(raised.value)


def sync(origin, to, **settings):
    return {"type": "sync", "from": origin, "to": to, **settings}


def file(path, **options):
    return {"file": str(path), **options}


def table(warehouse, name="t"):
    return {"source": warehouse.name, "table": name}


def query(warehouse, sql):
    return {"source": warehouse.name, "query": sql}


def csv(folder, content, name="in.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return file(folder / name, **options)


def ids(warehouse, name="t"):
    return [id for (id,) in warehouse.rows(f"select id from {name} order by id")]

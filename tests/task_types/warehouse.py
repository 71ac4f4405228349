from functools import lru_cache
from itertools import count
from typing import ClassVar, NamedTuple

from sqlalchemy import NullPool, create_engine

from infra.databases.connecting import parsed

_numbers = count()


class Ran(NamedTuple):
    state: str
    outputs: dict
    message: str | None
    log: str


def ran(api, run):
    api.finished(run["id"])
    [instance] = api.items("instances", run=run["id"])
    found = api.get(f"instances/{instance['id']}")
    log = api.get(f"instances/{instance['id']}/log")
    return Ran(found["state"], found["outputs"], found["message"], log)


@lru_cache
def _engine(url):
    return create_engine(parsed(url), poolclass=NullPool)


def execute(url, sql):
    """Past Flowledger."""
    with _engine(url).begin() as connection:
        result = connection.exec_driver_sql(sql, execution_options={"no_parameters": True})
        return [tuple(row) for row in result] if result.returns_rows else None


class Warehouse:
    """An empty database that is a source of the client's project."""

    urls: ClassVar = {}

    def __init__(self, api, engine, url):
        self.api, self.engine, self.url = api, engine, url
        self.name = f"source{next(_numbers)}"
        self.urls[self.name] = url
        api.put(f"sources/{self.name}", {"url": url, "development": True})

    def task(self, code, **settings):
        return {"type": "sql", "source": self.name, "code": code, **settings}

    def start(self, code, outside=None, verb="run", **settings):
        workflow, outside = f"w{next(_numbers)}", outside or {}
        settings.setdefault("params", dict.fromkeys(outside, ""))
        self.api.apply(workflow, {"t": self.task(code, **settings)})
        return self.api.post(f"workflows/{workflow}/{verb}", {"params": outside})

    def run(self, code, *arguments, **settings):
        return ran(self.api, self.start(code, *arguments, **settings))

    def outputs(self, code, *arguments, **settings):
        result = self.run(code, *arguments, **settings)
        assert result.state == "succeeded", result
        return result.outputs

    def ask(self, question, expect=200, **body):
        return self.api.post(f"sources/{self.name}/{question}", body, expect=expect)

    def rows(self, sql):
        return execute(self.url, sql)

"""What `select 1` and `requirements` add to a task: chains of each, in turns, on one server."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

from benchmarks.client import Client
from benchmarks.figures import REPEATS, Figure
from benchmarks.installation import installation
from benchmarks.workloads import chain, run_to_end, submit
from infra.postgres.embedded import embedded_postgres

LENGTH = 40
_PYTHON = {"type": "python", "code": "pass"}


def figures() -> Iterator[Figure]:
    with (
        tempfile.TemporaryDirectory() as folder,
        embedded_postgres(Path(folder) / "postgres") as postgres,
        installation() as server,
    ):
        client, idle = server.client, server.memory_mb()
        urls = {
            "SQLite": f"sqlite:///{folder}/shop.db",
            "PostgreSQL": _url(postgres),
            "DuckDB": f"duckdb:///{folder}/shop.duckdb",
        }
        shell = submit(client, chain(LENGTH))
        yield Figure("A shell task", median(_hop_ms(client, shell) for _ in range(REPEATS)), "ms")
        for engine, url in urls.items():
            client.call("PUT", f"sources/{engine}", {"url": url})
            select = {"type": "sql", "source": engine, "code": "select 1"}
            sql = submit(client, {name: task | select for name, task in chain(LENGTH).items()})
            _hop_ms(client, sql)  # starts the template, and imports the driver
            more = median(_hop_ms(client, sql) - _hop_ms(client, shell) for _ in range(REPEATS))
            yield Figure(f"`select 1` on {engine}, more than a shell task", more, "ms", 20)
        yield Figure("Memory added by running all three", server.memory_mb() - idle, "MB")
        plain, own = (
            submit(client, {name: task | _PYTHON | keys for name, task in chain(LENGTH).items()})
            for keys in ({}, {"requirements": ["six"]})
        )
        _hop_ms(client, own)  # builds the environment, and pins each task
        more = median(_hop_ms(client, own) - _hop_ms(client, plain) for _ in range(REPEATS))
        yield Figure("A warm Python task with requirements, more than one without", more, "ms", 0)


def _hop_ms(client: Client, workflow: str) -> float:
    return run_to_end(client, f"workflows/{workflow}/run", LENGTH) / LENGTH * 1000


def _url(conninfo: str) -> str:
    parts = {name: str(value) for name, value in conninfo_to_dict(conninfo).items()}
    login = parts.pop("user"), parts.pop("password")
    url = URL.create("postgresql", *login, database=parts.pop("dbname"), query=parts)
    return url.render_as_string(hide_password=False)

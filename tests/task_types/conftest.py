import os
import signal
from contextlib import nullcontext
from uuid import uuid4

import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import URL

from infra.worker.running import RunningTask
from tests.support.s3 import Bucket, s3_server
from tests.support.sources import mariadb_program, mariadb_server
from tests.task_types.engines import thrift_server, trino_server
from tests.task_types.syncing import InProcess
from tests.task_types.warehouse import Warehouse, execute


@pytest.fixture(scope="session")
def mariadb():
    """Makes empty databases on a private MariaDB, which listens on a socket only."""
    if not mariadb_program():
        pytest.skip("MariaDB is not installed: apt-get install mariadb-server-core")
    with mariadb_server("--innodb-flush-log-at-trx-commit=0") as server:
        yield server.create


@pytest.fixture(scope="session")
def trino(tmp_path_factory):
    """Its address. TRINO_ADDRESS names one of the same kind that is running already."""
    with _server("TRINO_ADDRESS", trino_server, tmp_path_factory) as address:
        yield address


@pytest.fixture(scope="session")
def thrift(tmp_path_factory):
    """Likewise, Spark's Thrift server."""
    with _server("THRIFT_ADDRESS", thrift_server, tmp_path_factory) as address:
        yield address


@pytest.fixture(scope="session")
def s3():
    with s3_server() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3):
    return Bucket(s3)


def _server(variable, start, folders):
    address = os.environ.get(variable)
    return nullcontext(address) if address else start(folders.mktemp(start.__name__))


@pytest.fixture(scope="session")
def project(shared_server):
    """One for all, so that they share a worker and its templates."""
    return shared_server.admin.new_project()


@pytest.fixture
def here(monkeypatch, tmp_path_factory):
    """Runs a sync with no server or worker, which take most of a small one's time."""
    monkeypatch.chdir(folder := tmp_path_factory.mktemp("attempt"))
    monkeypatch.setenv("FLOWLEDGER_OUTPUT", str(folder / "outputs"))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(RunningTask, "on_kill", lambda *_: nullcontext())
    return InProcess()


@pytest.fixture(scope="session")
def new_url(request, databases, tmp_path_factory):
    def create(engine):
        if engine == "mysql":
            return request.getfixturevalue("mariadb")()
        if engine in ("trino", "spark"):
            server = request.getfixturevalue("trino" if engine == "trino" else "thrift")
            catalogue, schema = "memory/" * (engine == "trino"), f"shop_{uuid4().hex[:8]}"
            url = f"{engine}://app@{server}/{catalogue}"
            execute(f"{url}default", f"CREATE SCHEMA {schema}")
            return url + schema
        if engine != "postgresql":
            return f"{engine}:///{tmp_path_factory.mktemp(engine)}/shop.db"
        parts = conninfo_to_dict(databases("template0"))
        login = parts.pop("user"), parts.pop("password")
        url = URL.create(engine, *login, database=parts.pop("dbname"), query=parts)
        return url.render_as_string(hide_password=False)

    return create


@pytest.fixture(scope="session")
def warehouse_on(project, new_url):
    return lambda engine: Warehouse(project, engine, new_url(engine))


@pytest.fixture(scope="session")
def postgres(warehouse_on):
    """For tests that leave nothing in it."""
    return warehouse_on("postgresql")


@pytest.fixture(params=["postgresql", "sqlite", "duckdb", "mysql"])
def warehouse(request, warehouse_on):
    return warehouse_on(request.param)

import signal
from contextlib import contextmanager, nullcontext

import pytest

from infra.databases.connecting import connect
from infra.task_types.replicate import comparing, mirror, progress, target
from infra.task_types.replicate.logs import binlog, kafka, pgoutput
from infra.worker.running import RunningTask
from tests.replication.mirrors import Mirror, turn_at
from tests.support.sources import mariadb_program, mariadb_server, postgres_server


@pytest.fixture(scope="session")
def logical():
    with postgres_server(fsync="off", wal_writer_delay="10ms") as server:
        yield server


@pytest.fixture(scope="session")
def binlogged():
    if not mariadb_program():
        pytest.skip("MariaDB is not installed: apt-get install mariadb-server-core")
    options = ["--log-bin=binlog", "--server-id=1", "--binlog-format=ROW"]
    with mariadb_server(*options, "--innodb-flush-log-at-trx-commit=0") as server:
        yield server


@pytest.fixture
def url_on(request, tmp_path_factory):
    def create(engine):
        if server := {"postgresql": "logical", "mysql": "binlogged"}.get(engine):
            return request.getfixturevalue(server).create()
        return f"{engine}:///{tmp_path_factory.mktemp(engine)}/warehouse.db"

    return create


@contextmanager
def _connect_in_turn(task, source):
    with turn_at(task.url_of(source)), connect(task, source) as database:
        yield database


@pytest.fixture
def new_mirror(url_on, cleanup, monkeypatch, tmp_path):
    """Its source and its target are each a URL, or the engine of a new database."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(RunningTask, "on_kill", lambda *_: nullcontext())
    for log in (pgoutput, binlog, kafka):
        monkeypatch.setattr(log, "CHUNK_SECONDS", 0.02)
    monkeypatch.setattr(progress, "PROBE_SECONDS", 0.02)
    monkeypatch.setattr(progress, "REST", 1)
    monkeypatch.setattr(mirror, "IDLE_SECONDS", 0.05)
    monkeypatch.setattr(mirror, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(comparing, "POLL_SECONDS", 0.01)

    monkeypatch.setattr(target, "TURN_SECONDS", 0.005)
    monkeypatch.setattr(target, "connect", _connect_in_turn)

    def create(source="postgresql", target="postgresql", *statements, **settings):
        urls = (each if ":" in each else url_on(each) for each in (source, target))
        made = Mirror(*urls, **settings)
        made.change(*statements)
        cleanup.callback(made.stop)
        return made

    return create

"""Private database servers that write a log to follow. Each listens on a socket only."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import psutil
import psycopg
import pymysql
from sqlalchemy import URL

from infra.postgres import cluster
from infra.postgres.programs import programs_for
from tests.support.clock import eventually

_numbers = count()


class Postgres:
    def __init__(self, programs, settings):
        self._programs, self._password = programs, cluster.prepare(programs)
        self._data, self._running = programs.folder / cluster.DATA, ExitStack()
        self._settings = {
            "listen_addresses": "",
            "unix_socket_directories": ".",
            "dynamic_shared_memory_type": "mmap",
            "io_method": "sync",
            "wal_level": "logical",
            "max_replication_slots": 100,
            "max_wal_senders": 20,
            **settings,
        }

    def start(self):
        options = (f"--{name}={value}" for name, value in self._settings.items())
        data = self._programs.path_to(cluster.DATA)
        self._running.enter_context(self._programs.running("postgres", "-D", data, *options))
        eventually(self._answers)

    def stop(self):
        self._running.close()

    def kill(self):
        first = psutil.Process(int((self._data / "postmaster.pid").read_text().split()[0]))
        first.suspend()
        processes = [first, *first.children()]
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.stop()
        eventually(lambda: not any(map(_is_alive, processes)))

    def create(self, options=""):
        """The URL of a new database."""
        with psycopg.connect(self.conninfo(), autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {(name := f'shop{next(_numbers)}')} {options}")
        query = {"host": str(self._data)}
        url = URL.create("postgresql", cluster.USER, self._password, database=name, query=query)
        return url.render_as_string(hide_password=False)

    def conninfo(self, url="/postgres"):
        name = url.partition("?")[0].rpartition("/")[2]
        place = f"host={self._data} port={self._settings.get('port', 5432)}"
        return f"{place} dbname={name} user={cluster.USER} password={self._password}"

    def pgbench(self, url, *options):
        command = [self._programs.installation / "bin/pgbench", *options, self.conninfo(url)]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def _answers(self):
        with suppress(psycopg.OperationalError), psycopg.connect(self.conninfo()):
            return True


@contextmanager
def postgres_server(**settings):
    with tempfile.TemporaryDirectory(prefix="source-") as name:  # short, for the socket
        folder = Path(name, "postgres")
        with cluster.claimed(folder) as handle, programs_for(folder, handle) as programs:
            server = Postgres(programs, settings)
            try:
                server.start()
                yield server
            finally:
                server.stop()


def mariadb_program():
    found = shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")
    return found if shutil.which("mariadb-install-db") else None


class MariaDb:
    def __init__(self, folder, options):
        self._socket = f"{folder}/socket"
        self._options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        self._options += ["--user=root"] * (os.geteuid() == 0)
        self._options += [f"--tmpdir={folder}"]  # as it starts, it removes temporary tables there
        install = ["mariadb-install-db", *self._options, "--auth-root-authentication-method=normal"]
        quick = ["--skip-test-db", "--innodb-flush-log-at-trx-commit=0"]
        subprocess.run([*install, *quick], check=True, capture_output=True)
        self._options += ["--skip-networking", f"--socket={self._socket}", *options]
        self._options += ["--character-set-server=utf8mb4"]

    def start(self):
        command = [mariadb_program(), *self._options]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        eventually(self._answers)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def create(self):
        """The URL of a new database."""
        with self._admin() as admin:
            admin.query("CREATE USER IF NOT EXISTS app@localhost IDENTIFIED BY 'p@ss/word'")
            admin.query("GRANT ALL ON *.* TO app@localhost WITH GRANT OPTION")
            admin.query(f"CREATE DATABASE {(name := f'shop{next(_numbers)}')}")
        return f"mysql://app:p%40ss%2Fword@localhost/{name}?unix_socket={self._socket}"

    def _admin(self):
        return pymysql.connect(unix_socket=self._socket, user="root")

    def _answers(self):
        with suppress(pymysql.OperationalError), self._admin():
            return True


@contextmanager
def mariadb_server(*options):
    with tempfile.TemporaryDirectory(prefix="mariadb-") as folder:  # short, for the socket
        server = MariaDb(folder, options)
        try:
            server.start()
            yield server
        finally:
            server.kill()


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE

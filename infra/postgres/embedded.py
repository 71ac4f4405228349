"""Running the private PostgreSQL server for as long as we need it."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from infra.postgres import cluster
from infra.postgres.errors import EmbeddedPostgresError
from infra.postgres.keeping import kept_running
from infra.postgres.programs import Child, programs_for
from infra.system.data_folder import short_path

__all__ = ["EmbeddedPostgresError", "embedded_postgres", "running_postgres"]

_PORT = "5432"  # only names the socket file
_SOCKET = f"{cluster.DATA}/.s.PGSQL.{_PORT}"

_SETTINGS = {
    # Nothing is reachable from outside the data folder, shared memory files included.
    "listen_addresses": "",
    "port": _PORT,
    "unix_socket_directories": ".",
    "unix_socket_permissions": "0700",
    "dynamic_shared_memory_type": "mmap",
    # A commit is on disk when it is acknowledged.
    "fsync": "on",
    "synchronous_commit": "on",
    # There is no replica to write for, and rarer checkpoints mean fewer whole pages in the WAL.
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_logical_replication_workers": "0",
    "checkpoint_timeout": "15min",
    # Queries are short index reads of cached pages: helpers and compilers only delay them.
    "shared_buffers": "256MB",
    "random_page_cost": "1.1",
    "io_method": "sync",
    "jit": "off",
    # Rows of waiting and running work are rewritten all the time.
    "autovacuum_naptime": "15s",
    "autovacuum_vacuum_scale_factor": "0.05",
    "log_checkpoints": "off",
    "log_min_error_statement": "panic",
}


@contextmanager
def embedded_postgres(folder: Path) -> Iterator[str]:
    """Yield a libpq connection string for the database in `folder`, which is made if need be.

    Any thread may enter or leave. The server stops on leaving, or when this process dies.
    """
    with ExitStack() as stack:
        try:
            conninfo = _start(folder.resolve(), stack)
        except OSError as error:
            raise EmbeddedPostgresError(f"PostgreSQL cannot use {folder}: {error}") from error
        yield conninfo


def _start(folder: Path, stack: ExitStack) -> str:
    folder_fd = stack.enter_context(cluster.claimed(folder))
    programs = stack.enter_context(programs_for(folder, folder_fd))
    password = cluster.prepare(programs)
    settings = (f"--{name}={value}" for name, value in _SETTINGS.items())
    start = partial(programs.running, "postgres", "-D", programs.path_to(cluster.DATA), *settings)
    server = stack.enter_context(start())
    _wait_until_ready(server, folder / cluster.PID_FILE)
    stack.enter_context(kept_running(server, start))
    return _conninfo(stack.enter_context(short_path(folder, _SOCKET)), password)


@contextmanager
def running_postgres(folder: Path) -> Iterator[str]:
    """A connection string for the database in `folder`, which another process is running."""
    with short_path(folder, _SOCKET) as alias:
        yield _conninfo(alias, cluster.password_of(folder))


def _conninfo(folder: Path, password: str) -> str:
    quoted_host = re.sub(r"['\\]", r"\\\g<0>", str(folder / cluster.DATA))
    return (
        f"host='{quoted_host}' port={_PORT} dbname=postgres user={cluster.USER} password={password}"
    )


def _wait_until_ready(server: Child, pid_file: Path) -> None:
    """There is no time limit, because recovery after a crash takes as long as it takes."""
    while server.wait(0.002) is None:
        try:
            if pid_file.read_bytes().rstrip().endswith(b"\nready"):
                return
        except FileNotFoundError:
            continue
    raise server.failure("PostgreSQL did not start")

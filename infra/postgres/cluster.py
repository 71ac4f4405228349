"""The database's files: made once and whole, and used by one server at a time."""

import fcntl
import os
import shutil
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from infra.postgres.errors import EmbeddedPostgresError
from infra.postgres.programs import MAJOR_VERSION, Programs

USER = "flowledger"
DATA = "data"
PID_FILE = f"{DATA}/postmaster.pid"

_UNFINISHED_DATA = "data.unfinished"
_PASSWORD = "password"
_PREDECESSOR_SECONDS = 60


@contextmanager
def claimed(folder: Path) -> Iterator[int]:
    """Lock the folder, and yield the descriptor that holds the lock.

    Every PostgreSQL process inherits it. So once we have the lock, the last process of an
    earlier server is gone, and a pid file is stale even if some other process has that pid now.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if not _try_lock(descriptor):
            _outwait_predecessor(folder, descriptor)
        for stale in (folder / PID_FILE, *(folder / DATA).glob(".s.PGSQL.*")):
            stale.unlink(missing_ok=True)
        yield descriptor
    finally:
        os.close(descriptor)


def prepare(programs: Programs) -> str:
    """Make the cluster unless it is there, and return its password."""
    programs.hand_over(programs.folder)
    data = programs.folder / DATA
    if not data.exists():
        _create(programs)
    version = (data / "PG_VERSION").read_text().strip()
    if version != MAJOR_VERSION:
        raise EmbeddedPostgresError(
            f"{data} holds data of PostgreSQL {version}, and this release runs PostgreSQL "
            f"{MAJOR_VERSION}. Convert it with pg_upgrade, or use the release that made it."
        )
    return password_of(programs.folder)


def password_of(folder: Path) -> str:
    return (folder / _PASSWORD).read_text().strip()


def _create(programs: Programs) -> None:
    unfinished, password = programs.folder / _UNFINISHED_DATA, programs.folder / _PASSWORD
    shutil.rmtree(unfinished, ignore_errors=True)
    password.touch(mode=0o600)
    with password.open("w") as file:
        file.write(os.urandom(32).hex())
        file.flush()
        os.fsync(file)
    programs.hand_over(password)
    with programs.running(
        "initdb",
        f"--pgdata={programs.path_to(_UNFINISHED_DATA)}",
        f"--pwfile={programs.path_to(_PASSWORD)}",
        f"--username={USER}",
        "--auth=scram-sha-256",
        "--set=scram_iterations=1",  # stretching adds nothing to 256 random bits
        "--encoding=UTF8",
        # Unicode case rules and code point order, which no system upgrade can change.
        "--locale=C",
        "--locale-provider=builtin",
        "--builtin-locale=C.UTF-8",
        "--no-instructions",
    ) as initdb:
        if initdb.wait() != 0:
            raise initdb.failure("The database could not be created")
    unfinished.rename(programs.folder / DATA)
    os.fsync(programs.folder_fd)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _outwait_predecessor(folder: Path, descriptor: int) -> None:
    if sys.platform != "linux":  # only Linux told it that its parent had died
        with suppress(OSError, ValueError):
            os.kill(int((folder / PID_FILE).read_text().partition("\n")[0]), signal.SIGINT)
    deadline = time.monotonic() + _PREDECESSOR_SECONDS
    while not _try_lock(descriptor):
        if time.monotonic() > deadline:
            raise EmbeddedPostgresError(f"An earlier PostgreSQL still uses {folder}. Stop it.")
        time.sleep(0.01)

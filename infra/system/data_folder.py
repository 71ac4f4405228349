"""The folder that holds an installation's keys, its first token and its embedded database."""

import fcntl
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from itertools import count
from pathlib import Path

_MAX_SOCKET_PATH_BYTES = 103


class UnusableFolder(Exception):
    pass


class FolderInUse(UnusableFolder):
    pass


class DataFolder:
    def __init__(self, path: Path) -> None:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not any(
            path.iterdir()
        ):  # an empty folder was made for us; any other is not ours to change
            with suppress(PermissionError):
                path.chmod(0o700)
        self.path = path.resolve()
        self.postgres = self.path / "postgres"
        self.admin_token = self.path / "admin.token"

    @contextmanager
    def server_name(self, alone: bool) -> Iterator[str]:
        """A name that no other running server has, and that a restarted server gets again.

        Servers on an outside database may share a folder. An embedded one admits one server.
        """
        for number in count(1):
            with ExitStack() as stack:
                lock = stack.enter_context((self.path / f"server-{number}.lock").open("w"))
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    if alone:
                        raise FolderInUse(f"Another Flowledger is using {self.path}.") from None
                    continue
                folder_id = sha256(self.key("folder.id", 16)).hexdigest()[:6]
                name, kept = (
                    f"{socket.gethostname()}-{folder_id}-{number}",
                    self.path / "server.name",
                )
                if alone and not kept.exists():  # a new container has a new host name
                    self.write(kept, name)
                yield kept.read_text() if alone else name
                return

    def key(self, name: str, size: int) -> bytes:
        """Random bytes that are made once, even if two servers start together."""
        path = self.path / name
        if not path.exists():
            with self._drafted(secrets.token_hex(size) + "\n") as draft, suppress(FileExistsError):
                os.link(draft, path)
        return self.existing_key(name)

    def existing_key(self, name: str) -> bytes:
        try:
            return bytes.fromhex((self.path / name).read_text())
        except ValueError:
            raise UnusableFolder(
                f"{self.path / name} is damaged. Put a copy in its place."
            ) from None

    def write(self, path: Path, text: str) -> None:
        with self._drafted(text) as draft:
            draft.replace(path)

    @contextmanager
    def _drafted(self, text: str) -> Iterator[Path]:
        """A private file that is whole on disk before it gets its name."""
        descriptor, name = tempfile.mkstemp(dir=self.path)
        try:
            with os.fdopen(descriptor, "w") as file:
                file.write(text)
                file.flush()
                os.fsync(file)
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)
        sync_folder(self.path)


def sync_folder(path: Path) -> None:
    """Put the names in it on disk."""
    with _opened(path) as descriptor:
        os.fsync(descriptor)


@contextmanager
def short_path(folder: Path, socket_name: str) -> Iterator[Path]:
    """The folder, or an alias of it: a socket's path is short, and libpq splits it at commas."""
    path = str(folder / socket_name)
    if path.isascii() and len(path) <= _MAX_SOCKET_PATH_BYTES and "," not in path:
        yield folder
    elif sys.platform == "linux":
        with _opened(folder) as descriptor:
            yield Path(f"/proc/{os.getpid()}/fd/{descriptor}")
    else:
        with tempfile.TemporaryDirectory(dir="/tmp") as short:
            alias = Path(short, "folder")
            alias.symlink_to(folder)
            yield alias


@contextmanager
def _opened(folder: Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)

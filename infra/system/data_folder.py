"""The folder that holds an installation's keys, its first token and its embedded database."""

import fcntl
import os
import secrets
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from itertools import count
from pathlib import Path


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
                yield f"{socket.gethostname()}-{folder_id}-{number}"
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
        folder = os.open(self.path, os.O_RDONLY)
        os.fsync(folder)
        os.close(folder)

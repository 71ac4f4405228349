"""Keeping a task from creating a path that does not exist yet, such as ~/.bash_profile.

A mount needs something to stand on, and an empty ~/.bash_profile would switch off ~/.profile. So
an absent file gets a link that leads nowhere, which every reader takes for absent, and an absent
folder an empty one. The last of the account's servers and workers to end removes them.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class Placeholders:
    def __init__(self, home: Path) -> None:
        self.folder = home / ".flowledger-placeholders"  # where the links lead
        self._record = self.folder / "made"  # locked by all who rely on them

    @contextmanager
    def held(self) -> Iterator[None]:
        lock = None
        with suppress(OSError):  # a home that we cannot write to needs none
            lock = self._share_lock()
        try:
            yield
        finally:
            if lock is not None:
                with suppress(OSError):  # someone else still holds it
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    self._remove_all()
                os.close(lock)

    def make(self, path: Path, *, is_folder: bool) -> None:
        if not path.parent.exists():
            self.make(path.parent, is_folder=True)
        if is_folder:
            path.mkdir(0o700 if path.name == ".ssh" else 0o755)
        else:
            path.symlink_to(self.folder / path.name)
        with self._record.open("ab") as record:
            record.write(bytes(path) + b"\0")

    def _share_lock(self) -> int:
        while True:
            self.folder.mkdir(0o700, exist_ok=True)
            with suppress(FileNotFoundError):
                lock = os.open(self._record, os.O_RDWR | os.O_CREAT, 0o600)
                fcntl.flock(lock, fcntl.LOCK_SH)
                if os.fstat(lock).st_nlink:  # or else its last holder has just removed it
                    return lock
                os.close(lock)

    def _remove_all(self) -> None:
        """What the account's owner has written to one meanwhile is kept."""
        for name in reversed(self._record.read_bytes().split(b"\0")[:-1]):
            path = Path(os.fsdecode(name))
            target = self.folder / path.name
            with suppress(OSError):
                if not path.is_symlink():
                    path.rmdir()
                elif path.readlink() == target and target.exists():
                    target.replace(path)
                elif path.readlink() == target:
                    path.unlink()
        self._record.unlink()
        self.folder.rmdir()

"""An attempt's files. The script and outputs lie beside its working folder, which starts empty.

Paths are strings here: `pathlib` would cost a trivial task more than the system calls do.
"""

# ruff: noqa: PTH101, PTH102, PTH103, PTH104, PTH108, PTH114, PTH118, PTH120, PTH208

import os
import shutil
import stat
from contextlib import suppress


class Folders:
    """A worker's supply of empty folders.

    Allocating a folder's disk block and freeing it again is a fifth of the cost of a trivial
    task, so one that was left empty is renamed and used again.
    """

    def __init__(self, parent: str) -> None:
        self._parent = parent
        self._spares: list[str] = []

    def new_path(self) -> str:
        return f"{self._parent}/{os.urandom(6).hex()}"

    def make(self, path: str) -> None:
        if self._spares:
            with suppress(FileNotFoundError):
                os.rename(self._spares.pop(), path)
                return
        os.mkdir(path, stat.S_IRWXU)

    def discard(self, path: str) -> None:
        with suppress(OSError):
            if os.lstat(path).st_mode == stat.S_IFDIR | stat.S_IRWXU and not os.listdir(path):
                os.rename(path, spare := f"{path}.spare")
                self._spares.append(spare)
                return
        remove(path)


class Scratch:
    def __init__(self, folders: Folders) -> None:
        self._folders = folders
        self.folder = folders.new_path()
        self.output_file = f"{self.folder}.outputs"
        self._made = [self.output_file]

    def create(self, resources: dict[str, bytes]) -> None:
        self._folders.make(self.folder)
        for name, content in resources.items():
            if name.startswith("/") or ".." in name.split("/"):
                raise ValueError(f"the resource {name!r} would lie outside the working folder")
            path = os.path.join(self.folder, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _write(path, content)

    def beside(self, suffix: str) -> str:
        """The path for a file that is removed along with the folder."""
        self._made.append(self.folder + suffix)
        return self._made[-1]

    def write_script(self, code: str, suffix: str) -> str:
        path = self.beside(suffix)
        _write(path, code.encode())
        return path

    def remove(self) -> None:
        self._folders.discard(self.folder)
        for path in self._made:
            remove(path)


def remove(path: str) -> None:
    """Remove whatever a task left at `path`, as far as possible, and follow no link."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass
    except OSError:
        with suppress(OSError, RecursionError):
            _unlock_folders(path)
            shutil.rmtree(path, ignore_errors=True)


def _unlock_folders(path: str) -> None:
    """Build tools leave read-only folders behind, which nothing can be removed from."""
    if os.path.islink(path):
        return
    os.chmod(path, 0o700)
    with os.scandir(path) as entries:
        subfolders = [entry.path for entry in entries if entry.is_dir(follow_symlinks=False)]
    for subfolder in subfolders:
        _unlock_folders(subfolder)


def _write(path: str, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700)
    try:
        unwritten = memoryview(content)
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
    finally:
        os.close(descriptor)

"""An attempt's files. The script and outputs lie beside its working folder, which starts empty.

Paths are strings here: `pathlib` would cost a trivial task more than the system calls do.
"""

# ruff: noqa: PTH102, PTH103, PTH104, PTH106, PTH108, PTH118, PTH120, PTH208

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress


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
        with suppress(OSError):
            _remove_tree(path)


def _remove_tree(path: str) -> None:
    """Each subfolder is first moved up to the top, so that no depth is too much for the stack,
    the length of a path or the number of open files."""
    with _opened(path) as top:
        pending = _empty(top, top)
        while pending:
            with suppress(OSError):
                with _opened(name := pending.pop(), top) as folder:
                    pending += _empty(folder, top)
                os.rmdir(name, dir_fd=top)
    os.rmdir(path)


def _empty(folder: int, top: int) -> list[str]:
    """Returns the names that its subfolders now have in `top`."""
    moved = []
    for entry in list(os.scandir(folder)):
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                _unlock(entry.name, folder)
                os.rename(
                    entry.name, name := os.urandom(8).hex(), src_dir_fd=folder, dst_dir_fd=top
                )
                moved.append(name)
            else:
                os.unlink(entry.name, dir_fd=folder)
    return moved


@contextmanager
def _opened(name: str, parent: int | None = None) -> Iterator[int]:
    _unlock(name, parent)
    folder = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
    try:
        yield folder
    finally:
        os.close(folder)


def _unlock(name: str, parent: int | None) -> None:
    """Build tools leave read-only folders behind, which nothing can be removed from."""
    mode = os.lstat(name, dir_fd=parent).st_mode
    if stat.S_ISDIR(mode) and mode & stat.S_IRWXU != stat.S_IRWXU:
        os.chmod(name, stat.S_IRWXU, dir_fd=parent)


def _write(path: str, content: bytes) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o700)
    try:
        unwritten = memoryview(content)
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
    finally:
        os.close(descriptor)

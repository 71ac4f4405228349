"""An attempt's files. The script and outputs lie beside its working folder, which starts empty.

Paths are strings here: `pathlib` would cost a trivial task more than the system calls do.
"""

# ruff: noqa: PTH101, PTH102, PTH103, PTH106, PTH108, PTH114, PTH118, PTH120

import os
import shutil
from contextlib import suppress


class Scratch:
    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.output_file = f"{folder}.outputs"
        self._made = [self.output_file]

    def create(self, resources: dict[str, bytes]) -> None:
        os.mkdir(self.folder, 0o700)
        for name, content in resources.items():
            if name.startswith("/") or ".." in name.split("/"):
                raise ValueError(f"the resource {name!r} would lie outside the working folder")
            path = os.path.join(self.folder, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _write(path, content)

    def write_script(self, code: str, suffix: str) -> str:
        path = self.folder + suffix
        self._made.append(path)
        _write(path, code.encode())
        return path

    def remove(self) -> None:
        try:
            os.rmdir(self.folder)
        except OSError:
            remove(self.folder)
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

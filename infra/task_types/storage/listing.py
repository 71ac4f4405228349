"""The files that a path, a folder or a pattern stands for."""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

from domain.task_types.paths import WILDCARD


class File(NamedTuple):
    path: str
    size: int
    etag: str
    """It changes whenever the content does, and may change when that does not."""
    modified: datetime


class Storage(Protocol):
    def file(self, path: str) -> File | None:
        """The one with exactly this path."""

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        """Its files and its folders. The path of a folder is empty, or ends in a slash."""


class Disk:
    def file(self, path: str) -> File | None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if not stat.S_ISDIR((found := os.stat(path)).st_mode):  # noqa: PTH116
                etag = f"{found.st_size:x}-{found.st_mtime_ns:x}-{found.st_ctime_ns:x}"
                return File(path, found.st_size, etag, datetime.fromtimestamp(found.st_mtime, UTC))
        return None

    def children(self, folder: str) -> tuple[list[File], list[str]]:
        """A folder that may not be read is an error, where `glob` would take it for empty."""
        files, folders = [], []
        with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder or ".") as entries:
            for entry in entries:
                path = folder + entry.name
                if entry.is_dir():
                    if not (entry.is_symlink() and _leads_back(path)):
                        folders.append(f"{path}/")
                elif entry.is_file() and (file := self.file(path)):
                    files.append(file)
        return files, folders


def find(storage: Storage, path: str) -> list[File]:
    """In the order of their paths. A file with exactly this path is the only one."""
    file = None if path.endswith("/") else storage.file(path)
    if file and (file.size or not any(storage.children(f"{path}/"))):  # or it marks a folder
        return [file]
    folder, parts = split(path)
    if not parts or not parts[-1]:
        parts = [*parts[:-1], "**"]
    return sorted(set(_matches(storage, folder, parts)))


def split(path: str) -> tuple[str, list[str]]:
    """The folder that holds all that it matches, and the parts of the pattern below that."""
    if not (wildcard := WILDCARD.search(path)):
        return path.removesuffix("/") + "/", []
    start = path.rfind("/", 0, wildcard.start()) + 1
    return path[:start], path[start:].split("/")


def _matches(storage: Storage, folder: str, parts: Sequence[str]) -> Iterator[File]:
    part, *rest = parts
    if rest and not WILDCARD.search(part):
        yield from _matches(storage, f"{folder}{part}/", rest)
        return
    files, folders = storage.children(folder)
    if part == "**" and len(rest) > 1:
        yield from _matches(storage, folder, rest)
    elif not rest or part == "**":
        yield from (file for file in files if _fits(file.path[len(folder) :], parts[-1]))
    for inner in folders:
        if (rest or part == "**") and _fits(inner[len(folder) :], part):
            yield from _matches(storage, inner, parts if part == "**" else rest)


def _fits(name: str, pattern: str) -> bool:
    """A wildcard passes over drafts, Excel's locks, and the likes of _SUCCESS and _temporary/."""
    is_marker = name.startswith("_") and "=" not in name and "." not in name
    if (is_marker or name.startswith((".", "~$"))) and pattern[:1] != name[:1]:
        return False
    return fnmatchcase(name.removesuffix("/"), pattern)


def _leads_back(link: str) -> bool:
    above = os.path.realpath(os.path.dirname(link) or ".")  # noqa: PTH120
    return f"{above}/".startswith(os.path.realpath(link).removesuffix("/") + "/")

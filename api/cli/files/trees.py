"""The folder that workflow files lie in: what they may read there, and what Git says of it."""

import os
import re
import socket
import subprocess
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from api.cli.failures import Failure

PROJECT_FILES = ("flowledger.yaml", "flowledger.yml")
CHECK_OUT = "Fetch it with `git submodule update --init`, or add it to the sparse checkout."

_REPOSITORY_MARKS = (".git", ".hg", ".jj", ".svn")
_LITTER = re.compile(r"\..*|__pycache__|node_modules|Thumbs\.db|desktop\.ini|.*(\.pyc|~)")
_REMOTE = re.compile(r"(?:\w[\w+]*://)?(?:[^/]*@)?([^/:]+)(?::\d+(?=/))?[:/]+([^?#]*).*")


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


class Tree:
    def __init__(self, folder: Path) -> None:
        self.folder = real(folder)
        self.repository = _nearest(self.folder, _REPOSITORY_MARKS)
        project = _nearest(self.folder, PROJECT_FILES)
        if project and self.repository and not project.is_relative_to(self.repository):
            project = None
        self.top = project or self.repository or self.folder
        """Where `flowledger.yaml` is, or would be."""
        self.root = self.repository or self.top
        self.is_in_git = (self.root / ".git").is_file() or (self.root / ".git/HEAD").exists()

    def path_of(self, folder: Path, name: str) -> Path:
        """A workflow may be someone else's, so it must not make us upload any file it names."""
        path = real(folder / name)
        if not path.is_relative_to(self.root):
            bound = "repository" if self.repository else "folder"
            raise Failure(
                f"{name} leads outside the workflow's {bound}, {self.root}. "
                "Put the file inside it, or store it with `flowledger script save`."
            )
        if any(part.lower() in _REPOSITORY_MARKS for part in path.relative_to(self.root).parts):
            raise Failure(f"{name} is among version control's own files, which may hold passwords.")
        return path

    def files_in(
        self,
        folder: Path,
        skip: Callable[[Path], bool] | None = None,
        within: tuple[Path, ...] = (),
    ) -> Iterator[Path]:
        """In order, without what is hidden, what Git ignores and what tools leave behind."""
        if (here := real(folder)) in within:
            return
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise Failure(f"Cannot read {folder}: {error.strerror}.") from None
        for entry in entries:
            if _LITTER.fullmatch(entry.name) or f"{here}/{entry.name}" in self._ignored:
                continue
            path = folder / entry.name
            if skip and skip(path):
                continue
            if not entry.is_dir():
                yield path
            elif not (path / "pyvenv.cfg").exists():
                self.path_of(Path(), str(path))
                yield from self.files_in(path, skip, (*within, here))

    def origin(self, name: str | None, read: Iterable[Path]) -> dict[str, Any]:
        """What the versions that are made from it record. `name` overrules the repository's."""
        remotes = (self._git("config", "--get-regexp", r"^remote\..*\.url$") or "").splitlines()
        urls = dict(line.partition(" ")[::2] for line in remotes)
        url = urls.get("remote.origin.url") or next(iter(urls.values()), str(self.root))
        last = self._git("log", "-1", "--no-show-signature", "--format=%H %an <%ae>") or ""
        commit, _, author = last.strip().partition(" ")
        changes = self._git("status", "--porcelain", "--untracked-files=normal")
        return {
            "repository": name or repository_name(url),
            "commit": commit or None,
            "author": author[:256] or None,
            "dirty": not commit or changes != "" or any(map(self._is_ignored, read)),
        }

    def _is_ignored(self, path: Path) -> bool:
        return not self._ignored.isdisjoint(map(str, (path, *path.parents)))

    @cached_property
    def _ignored(self) -> set[str]:
        found = self._git("ls-files", "-zoi", "--exclude-standard", "--directory") or ""
        ignored = {f"{self.root}/{name.rstrip('/')}" for name in found.split("\0") if name}
        submodules = (path for path in self._kept_apart if (path / ".git").exists())
        return ignored.union(*(Tree(path)._ignored for path in submodules))

    @cached_property
    def absent(self) -> set[Path]:
        """What the commit has and this checkout lacks, though nobody has deleted it."""
        found = set()
        for path in self._kept_apart:
            if (path / ".git").exists():
                found |= Tree(path).absent
            elif not os.path.lexists(path):
                found.add(min(each for each in (path, *path.parents) if not os.path.lexists(each)))
            elif path.is_dir() and not any(path.iterdir()):
                found.add(path)
        return found

    @cached_property
    def _kept_apart(self) -> list[Path]:
        """The submodules, and the files that a sparse checkout passes over."""
        entries = (self._git("ls-files", "-zt", "--stage") or "").split("\0")
        apart = (entry for entry in entries if entry.startswith(("S ", "H 160000 ")))
        return [self.root / entry.partition("\t")[2] for entry in apart]

    def _git(self, *arguments: str) -> str | None:
        """None if there is no answer, as before the first commit."""
        if not self.is_in_git:
            return None
        command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=", *arguments]
        try:
            done = subprocess.run(command, cwd=self.root, capture_output=True, check=False)
        except FileNotFoundError:
            raise Failure(f"Install git: {self.root} is a Git repository.") from None
        if b"dubious ownership" in done.stderr:
            raise Failure(done.stderr.decode(errors="replace").strip())
        return None if done.returncode else done.stdout.decode(errors="replace")


def repository_name(url: str) -> str:
    """The same by SSH and by HTTPS, and without the token that CI puts in the URL."""
    local = url.removeprefix("file://")
    if not local.startswith(("/", ".")) and (remote := _REMOTE.fullmatch(url)):
        return f"{remote[1].lower()}/{remote[2].rstrip('/').removesuffix('.git')}"
    return f"{socket.gethostname()}:{os.path.normpath(local).removesuffix('/.git')}"


def _nearest(folder: Path, marks: tuple[str, ...]) -> Path | None:
    """One that holds the whole home folder keeps dotfiles, and is no workflow's."""
    home = real(os.path.expanduser("~"))  # noqa: PTH111 - it never raises
    for above in (folder, *folder.parents):
        if home.is_relative_to(above):
            break
        if any((above / mark).exists() for mark in marks):
            return above
    return None

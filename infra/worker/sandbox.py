"""Confining a worker, and so every task that it starts. docs/sandbox.md gives the whole picture."""

import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path

from infra.system import linux
from infra.system.linux import (
    MS_BIND,
    MS_NODEV,
    MS_NOEXEC,
    MS_NOSUID,
    MS_RDONLY,
    MS_REC,
    MS_REMOUNT,
)
from infra.system.processes import become_user
from infra.worker.settings import Mounts, WorkerSettings


def before_fork(settings: WorkerSettings) -> None:
    """In the keeper. With namespaces, its next child is process 1 of a new PID namespace."""
    if settings.isolation == "namespaces":
        linux.enter_user_namespace(os.geteuid(), os.getegid(), also=linux.CLONE_NEWPID)
    elif settings.isolation == "unprivileged":
        os.chown(settings.folder, settings.uid, settings.uid)
        become_user(settings.uid, settings.uid)
        os.environ.update(HOME=settings.folder, USER="flowledger", LOGNAME="flowledger")
        os.listdir(settings.folder)  # noqa: PTH208 - fails now if this user cannot get there


def after_fork(settings: WorkerSettings) -> bool:
    """In the worker. Returns whether its tasks are kept from the hidden paths."""
    if settings.isolation == "unprivileged":
        modes = (os.R_OK, os.W_OK, os.X_OK)
        return not any(os.access(path, mode) for path in settings.hidden for mode in modes)
    if settings.mounts is None:
        return False
    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWIPC)
    _arrange_mounts(settings, settings.mounts)
    # The mounts belong to the outer user namespace, so nothing in this one can undo them.
    linux.enter_user_namespace(os.geteuid(), os.getegid())
    return True


def _arrange_mounts(settings: WorkerSettings, mounts: Mounts) -> None:
    sockets = filter(os.path.exists, mounts.sockets)
    hidden = _outermost([*map(Path, [*settings.hidden, *sockets]), Path(settings.folder).parent])
    # A descriptor still leads there once the path is covered.
    own = {Path(p): os.open(p, os.O_PATH) for p in (settings.folder, settings.environments) if p}
    _restrict_writing(mounts, hidden)
    for path in hidden:
        if not path.is_dir():
            _bind(os.devnull, path)
            continue
        linux.mount("tmpfs", path, MS_NOSUID | MS_NODEV, "tmpfs")
        for folder, descriptor in own.items():
            if folder.is_relative_to(path):
                folder.mkdir(parents=True)
                linux.mount(f"/proc/self/fd/{descriptor}", folder, MS_BIND)
        _make_read_only(path)
    for descriptor in own.values():
        os.close(descriptor)
    if settings.environments and not settings.builds:
        _make_read_only(Path(settings.environments))
    # The old /proc shows the server, and through /proc/<pid>/root the uncovered file system.
    linux.mount("proc", "/proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "proc")
    _bind("/proc/sys", "/proc/sys")
    _make_read_only(Path("/proc/sys"))  # root's uid alone may write to the kernel's settings


def _outermost(paths: list[Path]) -> list[Path]:
    return sorted({path for path in paths if not set(path.parents).intersection(paths)})


def _restrict_writing(mounts: Mounts, hidden: list[Path]) -> None:
    writable = dict.fromkeys(mounts.writable, True) | dict.fromkeys(mounts.read_only, False)

    def is_writable(path: str) -> bool:
        return next((writable[step] for step in (path, *_above(path)) if step in writable), True)

    # A task could move a folder above a protected one and put its own in that place, but a
    # mount point cannot be renamed.
    protected = [*mounts.read_only, *mounts.links, *map(str, hidden)]
    ancestors = {above for path in protected for above in _above(path)}
    needed = {path for path in ancestors if os.access(Path(path).parent, os.W_OK)}
    needed.update(mounts.read_only, mounts.links)
    for path in sorted(needed.union(mounts.writable)):  # each folder before what it holds
        in_writable_folder = is_writable(str(Path(path).parent))
        if in_writable_folder != is_writable(path) or (in_writable_folder and path in needed):
            _pin(path)
    for path in _mount_points():
        if not is_writable(path) and path not in mounts.links and os.access(path, os.F_OK):
            try:
                _make_read_only(Path(path))
            except OSError as error:
                if error.errno != errno.EINVAL:  # which says that another mount covers it
                    raise


def _above(path: str) -> Iterator[str]:
    """Nearest first, and without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def _pin(path: str) -> None:
    """Make it a mount point. Through a descriptor, that works for a symbolic link too."""
    if os.path.lexists(path):
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        _bind(f"/proc/self/fd/{descriptor}", f"/proc/self/fd/{descriptor}")
        os.close(descriptor)


def _mount_points() -> set[str]:
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return {
        os.fsdecode(re.sub(rb"\\(\d{3})", lambda octal: bytes([int(octal[1], 8)]), line.split()[4]))
        for line in lines
    }


def _bind(source: str | Path, target: str | Path) -> None:
    linux.mount(source, target, MS_BIND | MS_REC)


def _make_read_only(mount_point: Path) -> None:
    # A user namespace may not clear these flags, which statvfs reports with the same values.
    kept = os.statvfs(mount_point).f_flag & (MS_NOSUID | MS_NOEXEC)
    # Without NODEV, a disk could be written to even so.
    linux.mount("", mount_point, MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NODEV | kept)

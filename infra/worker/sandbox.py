"""Confining a worker, and so every task that it starts. docs/sandbox.md gives the whole picture."""

import os
from pathlib import Path

from infra import linux
from infra.linux import MS_BIND, MS_NODEV, MS_NOEXEC, MS_NOSUID, MS_RDONLY, MS_REC, MS_REMOUNT
from infra.processes import become_user
from infra.worker.settings import WorkerSettings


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
    if settings.isolation == "none":
        return False
    if settings.isolation == "unprivileged":
        modes = (os.R_OK, os.W_OK, os.X_OK)
        return not any(os.access(path, mode) for path in settings.hidden for mode in modes)
    linux.unshare(linux.CLONE_NEWNS | linux.CLONE_NEWIPC)
    _arrange_mounts(
        own=Path(settings.folder),
        hidden=[Path(path) for path in settings.hidden],
        read_only=[Path(path) for path in settings.read_only],
    )
    # The mounts belong to the outer user namespace, so nothing in this one can undo them.
    linux.enter_user_namespace(os.geteuid(), os.getegid())
    return True


def _arrange_mounts(own: Path, hidden: list[Path], read_only: list[Path]) -> None:
    hidden = _outermost([*hidden, own.parent])
    read_only = _outermost(read_only)
    own_fd = os.open(own, os.O_PATH)  # still leads there once the path is covered
    _pin_ancestors([*hidden, *read_only])
    for path in read_only:
        _bind(path, path)
        _make_read_only(path)
    for path in hidden:
        if not path.is_dir():
            _bind(os.devnull, path)
            continue
        linux.mount("tmpfs", path, MS_NOSUID | MS_NODEV, "tmpfs")
        if own.is_relative_to(path):
            own.mkdir(parents=True)
            linux.mount(f"/proc/self/fd/{own_fd}", own, MS_BIND)
        _make_read_only(path)
    os.close(own_fd)
    # The old /proc shows the server, and through /proc/<pid>/root the uncovered file system.
    linux.mount("proc", "/proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, "proc")
    _bind("/proc/sys", "/proc/sys")
    _make_read_only(Path("/proc/sys"))  # root's uid alone may write to the kernel's settings


def _outermost(paths: list[Path]) -> list[Path]:
    return sorted({path for path in paths if not set(path.parents).intersection(paths)})


def _pin_ancestors(paths: list[Path]) -> None:
    """A task could move a folder above a protected one and put its own in that place, but a
    mount point cannot be renamed."""
    for ancestor in sorted({ancestor for path in paths for ancestor in path.parents[:-1]}):
        if os.access(ancestor.parent, os.W_OK):
            _bind(ancestor, ancestor)


def _bind(source: str | Path, target: str | Path) -> None:
    linux.mount(source, target, MS_BIND | MS_REC)


def _make_read_only(mount_point: Path) -> None:
    # A user namespace may not clear these flags, which statvfs reports with the same values.
    kept = os.statvfs(mount_point).f_flag & (MS_NOSUID | MS_NODEV | MS_NOEXEC)
    linux.mount("", mount_point, MS_REMOUNT | MS_BIND | MS_RDONLY | kept)

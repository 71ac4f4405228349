"""The job that resolves a task's requirements, unless they are pinned, and installs them."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from domain.resolutions.locks import packages_in, python_in
from infra.task_types.environments.installer import Uv
from infra.task_types.environments.resolving import resolve
from infra.worker import scratch
from infra.worker.environments import READY, key_of
from infra.worker.running import Failed, RunningTask

UNUSED_SECONDS = 30 * 86_400
_UNINSTALLED = "Its requirements could not be installed"


def run(task: RunningTask) -> None:
    """A lock is offered as the pin only once it has been installed, so none is pinned in vain."""
    settings, store = task.job.settings, Path(task.job.settings["store"])
    os.umask(0o022)  # its tasks may be another user's
    (own := Path(f"{Path.cwd()}.uv")).mkdir()
    try:
        uv = Uv(task, store, own)
        lock = settings["lock"] or resolve(uv, settings, own)
        folder = store / key_of(lock, settings["interpreter"])
        with _alone_with(folder.with_suffix(".building")):
            if not (folder.with_suffix(READY).exists() and (folder / "bin/python").exists()):
                _remove_unused(uv, store)
                _install(uv, lock, settings["interpreter"], folder)
        task.set_outputs({"key": folder.name})
    except OSError as error:
        raise Failed(f"{_UNINSTALLED}: {error}.") from None
    finally:
        scratch.remove(str(own))


def _install(uv: Uv, lock: str, interpreter: str | None, folder: Path) -> None:
    python, _ = uv.python(interpreter, f"=={python_in(lock)}.*")
    (file := Path(f"{folder.name}.txt")).write_text(lock)  # among the files that it may name
    _remove(folder)  # what a killed build has left
    try:
        uv.run(_UNINSTALLED, "venv", "--quiet", "--no-project", "--python", python, folder)
        if packages_in(lock):
            # Tasks cannot write here, so what is not compiled now would be at every attempt.
            options = ("--compile-bytecode", "--python", folder / "bin/python", *uv.index_options)
            uv.run(_UNINSTALLED, "pip", "sync", file, *options)
    except Failed:
        _remove(folder)
        raise
    (draft := folder / "lock.txt").write_text(lock)
    os.sync()  # or a power cut could leave it marked as ready, with empty files
    draft.replace(folder.with_suffix(READY))


def _remove_unused(uv: Uv, store: Path) -> None:
    """An environment is in use while an agent has a lock on the file that marks it as ready."""
    has_removed = False
    for building in store.glob("*.building"):
        folder, ready = building.with_suffix(""), building.with_suffix(READY)
        with suppress(OSError), _alone_with(building, wait=False):
            mark = ready if ready.exists() else folder / "pyvenv.cfg"
            if time.time() - mark.stat().st_mtime > UNUSED_SECONDS:
                with _alone_with(mark, wait=False):
                    _remove(folder)
                    has_removed = True
    if has_removed:  # the other environments have hard links to what they need
        with suppress(Failed):
            uv.run("", "cache", "clean", "--quiet")


def _remove(folder: Path) -> None:
    folder.with_suffix(READY).unlink(missing_ok=True)
    scratch.remove(str(folder))


@contextmanager
def _alone_with(path: Path, wait: bool = True) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield

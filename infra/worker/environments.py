"""An agent's side of the Python environments that it keeps: finding one, or having it built.

    ROOT/PROJECT/{KEY/, KEY.ready, KEY.building, cache/}

Installing runs a package's own code, so it is a job like any other, in a worker process of its
own. That alone can write to the project's folder. Its tasks can read it, and no others see it.
"""

import fcntl
import os
import re
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from platformdirs import user_cache_path

from domain.resolutions.locks import PACKAGES
from infra.worker import package_index
from infra.worker.jobs import Job, Result
from infra.worker.settings import Isolation

READY = ".ready"
"""This file is written last, and holds the lock. Its time is that of the environment's last use."""
MAX_LOCK_BYTES = 4 * 2**20

_BUILDER = "infra.task_types.environments.building"
_BUILD_SECONDS = 3600
_UNTRUSTED = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK  # a build script could leave anything


def default_root(isolation: Isolation) -> Path:
    if isolation == "unprivileged":  # tasks are other users then, who cannot enter root's home
        return Path("/var/cache/flowledger/environments")
    return user_cache_path("flowledger") / "environments"


def key_of(lock: str, interpreter: str | None) -> str:
    python = interpreter or f"{sys.base_prefix} {sys.version}"
    return sha256(f"{python}\n{lock}".encode()).hexdigest()[:24]


class Lent(NamedTuple):
    """An environment in use. It is not removed until `descriptor` is closed."""

    path: str
    descriptor: int


class Store(NamedTuple):
    """The environments of one project, or of its debug runs."""

    path: Path
    made_at: int
    """A worker process that has mounted an earlier folder of that name does not see this one."""

    @classmethod
    def find(cls, root: Path, sandbox: str) -> "Store | None":
        path = root / quote(sandbox, safe="")
        try:
            return cls(path, os.lstat(f"{path}+made").st_mtime_ns) if path.is_dir() else None
        except OSError:
            return None

    @classmethod
    def make(cls, root: Path, sandbox: str) -> "Store":
        if store := cls.find(root, sandbox):
            return store
        path = root / quote(sandbox, safe="")
        path.mkdir(0o700, parents=True, exist_ok=True)
        (stamp := Path(f"{path}+made")).touch()
        return cls(path, stamp.stat().st_mtime_ns)

    def give(self, builder_uid: int, task_gid: int) -> None:
        os.chown(self.path, builder_uid, task_gid)
        self.path.chmod(0o750)

    def lend(self, job: Job, lock: str) -> Lent | None:
        path = f"{self.path}/{key_of(lock, job.settings.get('interpreter'))}"
        try:
            descriptor = os.open(path + READY, _UNTRUSTED)
        except OSError:
            return None
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.utime(descriptor)
            if os.fstat(descriptor).st_nlink and os.access(f"{path}/bin/python", os.X_OK):
                return Lent(path, descriptor)
        os.close(descriptor)
        return None

    def build_job(self, job: Job) -> Job:
        """It has the task's files, but none of its parameters or secrets."""
        index = package_index.of_this_machine()
        own = {"store": str(self.path), "lock": job.pins[PACKAGES], "config": index.config}
        return Job(
            id=job.id,
            project=job.project,
            type=job.type,
            code="",
            env=index.variables,
            secrets=index.secrets,
            files=job.files,
            settings=job.settings | own,
            runner=_BUILDER,
            timeout=job.timeout or _BUILD_SECONDS,
            lease_until=job.lease_until,
        )

    def after_build(self, job: Job, built: Result) -> Result:
        """What the build's result means for the attempt, none of whose own code has run."""
        if not built.succeeded:
            why = built.message or ""
            if built.ending == "timed_out":
                limit = job.timeout or _BUILD_SECONDS
                why = f"Its requirements were not installed within {limit:g} s. Raise its timeout."
            ending = "not_started" if built.ending == "exited" else built.ending
            return Result.without_exit(ending, why)
        if re.fullmatch(r"\w+", key := built.outputs.get("key", "")):
            with (
                suppress(OSError, ValueError),
                os.fdopen(os.open(self.path / (key + READY), _UNTRUSTED), "rb") as file,
            ):
                lock = job.pins[PACKAGES] or (file.read(MAX_LOCK_BYTES) or b"").decode()
                if lent := self.lend(job, lock):
                    os.close(lent.descriptor)
                    return Result.resolving(**{PACKAGES: lock})
        return Result.without_exit(
            "not_started", "Its environment was gone as soon as it was built."
        )

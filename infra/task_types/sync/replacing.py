"""Writing a file so that it appears whole, or not at all."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO

from domain.task_types.sync import Target
from infra.task_types.storage.objects import Bucket, storage_of
from infra.worker.running import Failed, RunningTask


@contextmanager
def writing(
    task: RunningTask, to: Target, appends: bool = False
) -> Iterator[tuple[IO[bytes], Path | None]]:
    """Where to write, and if it `appends`, a file with what the target has now, if anything."""
    path = to.file or ""
    storage = storage_of(path, to.source and task.url_of(to.source))
    if not isinstance(storage, Bucket):
        with replacing(Path(path)) as file:
            old = storage.file(path) if appends else None
            yield file, Path(path) if old and old.size else None
        return
    with tempfile.TemporaryFile(dir=".") as draft, tempfile.NamedTemporaryFile(dir=".") as copy:
        if old := storage.file(path) if appends else None:
            storage.download(old, copy)
            copy.flush()
        yield draft, Path(copy.name) if old and old.size else None
        draft.seek(0)
        if appends:
            storage.swap(draft, path, old)
        else:
            storage.upload(draft, path)


@contextmanager
def replacing(target: Path) -> Iterator[BinaryIO]:
    """Writers of one file take turns. A draft that a crash left is used again, so none pile up."""
    if not target.is_absolute():
        raise Failed(f"{target} would be removed with the working folder. Give an absolute path.")
    target = target.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.part")
    with _alone_with(draft) as file:
        try:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        except BaseException:
            draft.unlink()
            raise
        draft.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


@contextmanager
def _alone_with(draft: Path) -> Iterator[BinaryIO]:
    while True:
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        with os.fdopen(descriptor, "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if _is_at(file, draft):  # or else the writer before us has renamed it meanwhile
                file.truncate()
                yield file
                return


def _is_at(file: BinaryIO, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    return False

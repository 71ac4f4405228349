"""Getting at the content of files, and keeping a record of exactly what was read."""

import hashlib
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from infra.task_types.storage.listing import File
from infra.task_types.storage.objects import Bucket, storage_of
from infra.worker.running import Failed, RunningTask

_AT_ONCE = 8


class Fetcher:
    """Objects are downloaded into the working folder, which goes with the attempt."""

    def __init__(self, task: RunningTask, path: str, source: str | None) -> None:
        self.storage = storage_of(path, source and task.url_of(source))
        self._task = task
        self._fetched: dict[File, tuple[Path, str]] = {}

    def fetch(self, file: File) -> Path:
        if file not in self._fetched:
            self._note(file, *self._content(file))
        return self._fetched[file][0]

    def fetch_all(self, files: Iterable[File]) -> None:
        """Several objects at a time, since each spends most of its time waiting for the store."""
        if not isinstance(self.storage, Bucket):
            return
        wanted, pool = [x for x in files if x not in self._fetched], ThreadPoolExecutor(_AT_ONCE)
        try:
            for file, content in zip(wanted, pool.map(self._content, wanted), strict=True):
                self._note(file, *content)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # a kill waits for no download

    def _content(self, file: File) -> tuple[Path, str]:
        path = Path(file.path)
        if isinstance(self.storage, Bucket):
            with tempfile.NamedTemporaryFile(dir=".", prefix=".object", delete=False) as copy:
                self.storage.download(file, copy)
            path = Path(copy.name)
        with path.open("rb") as content:
            return path, hashlib.file_digest(content, "sha256").hexdigest()

    def _note(self, file: File, path: Path, sha256: str) -> None:
        self._fetched[file] = path, sha256
        etag = file.etag if isinstance(self.storage, Bucket) else None
        self._task.note_file(file.path, file.size, sha256, etag)

    def sha256(self, file: File) -> str:
        self.fetch(file)
        return self._fetched[file][1]

    def require_unchanged(self, file: File) -> None:
        """Once it is read. An object's copy cannot have changed."""
        if not isinstance(self.storage, Bucket) and self.storage.file(file.path) != file:
            raise Failed(
                f"{file.path} changed while it was being read. Have it written under a name that "
                "begins with a dot, and renamed when it is whole."
            )


def absent(path: str) -> Failed:
    return Failed(f"{path}: No such file or directory, and no file with content matches it.")

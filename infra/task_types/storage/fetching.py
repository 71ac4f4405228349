"""Getting at the content of files, and keeping a record of exactly what was read."""

import hashlib
import tempfile
from pathlib import Path

from infra.task_types.storage.listing import File
from infra.task_types.storage.objects import Bucket, storage_of
from infra.worker.running import Failed, RunningTask


class Fetcher:
    """Objects are downloaded into the working folder, which goes with the attempt."""

    def __init__(self, task: RunningTask, path: str, source: str | None) -> None:
        self.storage = storage_of(path, source and task.url_of(source))
        self._task = task
        self._fetched: dict[File, tuple[Path, str]] = {}

    def fetch(self, file: File) -> Path:
        if file not in self._fetched:
            path, etag = Path(file.path), None
            if isinstance(self.storage, Bucket):
                with tempfile.NamedTemporaryFile(dir=".", prefix=".object", delete=False) as copy:
                    self.storage.download(file, copy)
                path, etag = Path(copy.name), file.etag
            with path.open("rb") as content:
                sha256 = hashlib.file_digest(content, "sha256").hexdigest()
            self._fetched[file] = path, sha256
            self._task.note_file(file.path, file.size, sha256, etag)
        return self._fetched[file][0]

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

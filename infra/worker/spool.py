"""What an agent could not deliver of one attempt, in a file: its log, and then its result.

Chunks keep their bounds, since a server knows a repeated chunk by where it starts. They are masked
already, so a spool holds no secret.
"""

import os
from pathlib import Path

from infra.worker.protocol import HEAD, Ended, LogChunk, decode, encode

SUFFIX = ".spool"


class Spool:
    """A queue. There is no file while it is empty."""

    def __init__(self, folder: Path, job_id: str) -> None:
        self._folder, self._name = folder, job_id + SUFFIX
        self._start = self._end = 0

    def __bool__(self) -> bool:
        return self._start < self._end

    def recover(self) -> LogChunk | Ended | None:
        """Take up an earlier agent's file. Returns its last whole message."""
        last = None
        while found := self._read(self._end):
            last, self._end = found
        if last is None:
            self._path.unlink()
        return last

    def append(self, message: LogChunk | Ended) -> None:
        with self._path.open("ab") as file:
            file.truncate(self._end)  # a full disk or a crash may have left half a message
            size = file.write(encode(message))
        self._end += size

    def first(self) -> LogChunk | Ended:
        found = self._read(self._start)
        assert found, f"{self._path} has been cut short."
        message, self._after_first = found
        return message

    def remove_first(self) -> None:
        self._start = self._after_first
        if not self:
            self._path.unlink(missing_ok=True)
            self._start = self._end = 0

    def sync(self) -> None:
        with self._path.open("rb") as file:
            os.fsync(file)

    @property
    def _path(self) -> Path:
        return self._folder / self._name

    def _read(self, offset: int) -> tuple[LogChunk | Ended, int] | None:
        with self._path.open("rb") as file:
            file.seek(offset)
            if len(head := file.read(HEAD.size)) < HEAD.size:
                return None
            _, text_size, raw_size = HEAD.unpack(head)
            end = offset + HEAD.size + text_size + raw_size
            if not text_size or end > os.fstat(file.fileno()).st_size:
                return None
            message = decode(file.read(text_size), file.read(raw_size))
        assert isinstance(message, LogChunk | Ended)
        return message, end


def spooled_jobs(folder: Path) -> list[str]:
    return [path.stem for path in folder.glob(f"*{SUFFIX}")]

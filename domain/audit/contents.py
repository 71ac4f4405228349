"""Logs and files lie outside the ledger, which holds their SHA-256.

An event refers to a blob by a field whose name ends in `_digest`, or by `digest` if it saves a
file. The event that ends an attempt refers to its log.
"""

from base64 import b64decode
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from itertools import chain
from typing import Any, NamedTuple

import orjson

from domain.audit.checkpoints import in_base64
from domain.audit.findings import Unverified

# LogsPruned's. Spelled out, since verifying offline loads no event classes.
PRUNED = "flowledger.installation.logs_pruned"

_EMPTY = sha256().hexdigest()
_SAVES_A_FILE = ("flowledger.resource.saved", "flowledger.script.saved")

Record = dict[str, Any]


class Content(NamedTuple):
    position: int
    digest: str
    subject: str
    attempt: int | None = None
    """Whose log it is. A blob has none."""
    time: str = ""

    @property
    def recorded_at(self) -> datetime:
        return datetime.fromisoformat(self.time)

    @property
    def is_empty_log(self) -> bool:
        """Nothing is stored of one."""
        return self.attempt is not None and self.digest == _EMPTY

    def record(self, piece: bytes) -> bytes:
        """One piece of it, as a line of an export or an evidence pack."""
        record = {"position": self.position, "sha256": self.digest, "base64": in_base64(piece)}
        return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)

    def require(self, pieces: Iterable[bytes]) -> None:
        found, is_there = sha256(), self.is_empty_log
        for piece in pieces:
            found.update(piece)
            is_there = True
        if not is_there or found.hexdigest() != self.digest:
            fault = "was changed" if is_there else "is missing"
            what = f"log of attempt {self.attempt}" if self.attempt else f"file {self.digest[:12]}"
            raise Unverified(
                f"The {what} of {self.subject}, recorded at position {self.position}, {fault}.",
                self.position,
            )


def contents_of(envelope: bytes, but_for: str = "") -> list[Content]:
    """Most events refer to none, and are not even parsed. `but_for` is a field to pass over."""
    if b'digest":"' not in envelope and b'"log_hash":"' not in envelope:
        return []
    event = orjson.loads(envelope)
    data, position, subject = event["data"], int(event["position"]), event["subject"]
    blobs = {data[name]: None for name in data if name.endswith("_digest") and name != but_for}
    if event["type"] in _SAVES_A_FILE:
        blobs[data["digest"]] = None
    found = [Content(position, digest, subject) for digest in blobs]
    if "log_hash" in data:
        found.append(Content(position, data["log_hash"], subject, data["attempt"], event["time"]))
    return found


class Records:
    """Lines of JSON with one to look ahead at. Pieces come in the order of their events."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self._records: Iterator[Record] = map(orjson.loads, lines)
        self.ahead = next(self._records, None)

    def take(self) -> Record:
        taken, self.ahead = self.ahead, next(self._records, None)
        return taken or {}

    def pieces_of(self, content: Content) -> Iterator[bytes]:
        key = (content.position, content.digest)
        while (ahead := self.ahead) and (ahead.get("position"), ahead.get("sha256")) == key:
            yield b64decode(self.take()["base64"], validate=True)


_MARK = PRUNED.encode()


class Absences:
    """Tells a log that retention removed, which an event announces, from one that somebody did.

    Checks contents in the order of their events. A pruning comes after the logs that it
    excuses, so a missing log is judged only at the end.
    """

    def __init__(self) -> None:
        self.found = self.pruned = 0
        self._first_and_latest: list[Content] = []
        self._pruned_before: datetime | None = None

    def see(self, envelope: bytes) -> None:
        if _MARK in envelope and (event := orjson.loads(envelope))["type"] == PRUNED:
            before = datetime.fromisoformat(event["data"]["before"])
            self._pruned_before = max(before, self._pruned_before or before)

    def check(self, content: Content, pieces: Iterable[bytes]) -> None:
        rest = iter(pieces)
        first = next(rest, None)
        if first is None and content.attempt and not content.is_empty_log:
            later = [*self._first_and_latest[1:], content]  # the ledger's time may be set back
            self._first_and_latest[1:] = [max(later, key=lambda each: each.recorded_at)]
            self.pruned += 1
        else:
            content.require(() if first is None else chain([first], rest))
            self.found += not content.is_empty_log

    def require_excused(self) -> None:
        for content in self._first_and_latest:
            if not (self._pruned_before and content.recorded_at < self._pruned_before):
                content.require(())

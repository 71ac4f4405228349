"""Logs and files lie outside the ledger, which holds their SHA-256.

An event refers to a blob by a field whose name ends in `_digest`, or by `digest` if it saves a
file. The event that ends an attempt refers to its log. These hashes are values, and one that is
erased refers to nothing.
"""

from base64 import b64decode
from collections.abc import Iterable, Iterator
from datetime import datetime
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from domain.audit.checkpoints import in_base64
from domain.audit.commitments import MARKER
from domain.audit.findings import Unverified

# They say that some are gone. Spelled out, since verifying offline loads no event classes.
PRUNED = "flowledger.installation.logs_pruned"
ORDERED = "flowledger.erasure.ordered"

_PRUNED, _ORDERED = (f'"type":"{type}"'.encode() for type in (PRUNED, ORDERED))
_EMPTY = sha256().hexdigest()
_SAVES_A_FILE = ("flowledger.resource.saved", "flowledger.script.saved")

Record = dict[str, Any]


class Content(NamedTuple):
    position: int
    digest: str
    subject: str
    line: bytes
    """The event that refers to it."""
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
        found = sha256()
        for piece in pieces:
            found.update(piece)
        if found.hexdigest() != self.digest:
            raise Unverified(self.problem("was changed"), self.position)

    def problem(self, fault: str) -> str:
        what = f"log of attempt {self.attempt}" if self.attempt else f"file {self.digest[:12]}"
        return f"The {what} of {self.subject}, recorded at position {self.position}, {fault}."


def may_excuse(lines: bytes) -> bool:
    return _PRUNED in lines or _ORDERED in lines


def contents_of(envelope: bytes, but_for: str = "") -> list[Content]:
    """Most events refer to none, and are not even parsed. `but_for` is a field to pass over."""
    if b'digest":"' not in envelope and b'"log_hash":"' not in envelope:
        return []
    event = orjson.loads(envelope)
    data, position, subject = event["data"], int(event["position"]), event["subject"]
    blobs = {data[name]: None for name in data if name.endswith("_digest") and name != but_for}
    if event["type"] in _SAVES_A_FILE:
        blobs[data["digest"]] = None
    found = [Content(position, digest, subject, envelope) for digest in blobs]
    if "log_hash" in data:
        log = (data["log_hash"], subject, envelope, data["attempt"], event["time"])
        found.append(Content(position, *log))
    return [content for content in found if not MARKER.fullmatch(content.digest)]


class Records:
    """Lines of JSON with one to look ahead at. Pieces come in the order of their events."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        self._records: Iterator[Record] = map(orjson.loads, lines)
        self.ahead = next(self._records, None)

    def take(self) -> Record:
        taken, self.ahead = self.ahead, next(self._records, None)
        return taken or {}

    def take_at(self, position: int) -> Record:
        return self.take() if self.ahead and self.ahead.get("position") == position else {}

    def pieces_of(self, content: Content) -> Iterator[bytes]:
        key = (content.position, content.digest)
        while (ahead := self.ahead) and (ahead.get("position"), ahead.get("sha256")) == key:
            yield b64decode(self.take()["base64"], validate=True)

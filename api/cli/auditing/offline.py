"""Verifying an export or an evidence pack, with no server, in constant memory."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import BinaryIO, Protocol

from api.cli.auditing.trust import (
    ADDED_IN_FORMAT_2,
    CHECKPOINT,
    CONTENTS,
    EVENTS,
    FILES,
    FORMAT_FILE,
    KEY,
    LEAVES,
    VALUES,
    Trust,
    blocks_of,
    text_of,
)
from api.cli.terminal import Advance
from domain.audit import evidence
from domain.audit.absences import Absences
from domain.audit.checkpoints import Checkpoint, VerifierKey, in_base64, opened
from domain.audit.contents import Content, Records, contents_of
from domain.audit.findings import Unverified, blaming
from domain.audit.merkle import HASH_SIZE
from domain.audit.walk import Walk, require_known, with_values
from flowledger.values import Document

EVENTS_A_STEP = 10_000
LONGEST_LINE = 1 << 27


class Sink(Protocol):
    """Receives each record as it is read, before the export is known to be valid."""

    def event(self, envelope: bytes) -> None: ...

    def content(self, content: Content, pieces: Iterable[bytes]) -> Iterator[bytes]: ...


class Export:
    def __init__(self, folder: Path, trust: Trust) -> None:
        is_format_1 = not any((folder / name).exists() for name in ADDED_IN_FORMAT_2)
        names = FILES if is_format_1 else FILES + ADDED_IN_FORMAT_2
        if missing := [name for name in names if not (folder / name).is_file()]:
            raise Unverified(f"{folder} is not a whole export: it lacks {', '.join(missing)}.")
        if not is_format_1:
            with blaming(str(folder)), _damage_to(folder / FORMAT_FILE):
                require_known(int(text_of(folder / FORMAT_FILE)))
        self._values = Path(os.devnull) if is_format_1 else folder / VALUES
        self.folder, self.note = folder, text_of(folder / CHECKPOINT)
        keys = trust.keys(text_of(folder / KEY))
        with blaming(str(folder / CHECKPOINT)):
            self.checkpoint = opened(self.note, keys)
        self.key = signer_of(self.note, keys)
        self._earlier = trust.earlier(keys)
        self._walk, self._absences = Walk(), Absences()

    def verify(self, advance: Advance, sink: Sink | None = None) -> Document:
        walk, size = self._walk, self.checkpoint.size
        with (
            (self.folder / EVENTS).open("rb") as events,
            (self.folder / LEAVES).open("rb") as leaves,
            (self.folder / CONTENTS).open("rb") as contents,
            self._values.open("rb") as beside,
            _damage_to(self.folder / CONTENTS),
        ):
            with _damage_to(self._values):
                values = Records(_lines(beside))
            lines, records = _lines(events), Records(_lines(contents))

            def read_up_to(end: int) -> None:
                while (wanted := min(EVENTS_A_STEP, end - walk.tree.size)) > 0:
                    before = walk.tree.size
                    self._read(islice(lines, wanted), leaves, values, records, sink)
                    advance(walk.tree.size, size)
                    if walk.tree.size == before:
                        return

            for earlier in self._earlier:
                read_up_to(min(size, earlier.checkpoint.size))
                with earlier.compared_with(partial(blocks_of, self.folder / LEAVES)):
                    walk.reach(earlier.checkpoint)
            read_up_to(size)
            walk.reach(self.checkpoint)
            counts = self._absences.require_excused()
            rests = {
                EVENTS: events.read(1),
                LEAVES: leaves.read(1),
                VALUES: values.ahead is not None,
                CONTENTS: records.ahead is not None,
            }
            if name := next((name for name, rest in rests.items() if rest), None):
                message = f"{name} goes on past position {size}, where the checkpoint ends."
                raise Unverified(message, size + 1)
        return verdict(self.checkpoint, self.key, len(self._earlier), **counts)

    def _read(
        self,
        lines: Iterable[bytes],
        leaves: BinaryIO,
        values: Records,
        records: Records,
        sink: Sink | None,
    ) -> None:
        for line in lines:
            envelope = line.removesuffix(b"\n")
            self._walk.step(envelope, leaves.read(HASH_SIZE), HASH_SIZE)
            position = self._walk.tree.size
            with _damage_to(self._values):
                envelope = with_values(position, envelope, values.take_at(position))
            self._absences.see(position, envelope)
            if sink:
                sink.event(envelope)
            for content in contents_of(envelope):
                pieces = records.pieces_of(content)
                self._absences.check(content, sink.content(content, pieces) if sink else pieces)


def verify_pack(path: Path, trust: Trust, advance: Advance) -> Document:
    size = path.stat().st_size

    def lines(file: BinaryIO) -> Iterator[bytes]:
        for number, line in enumerate(_lines(file), 1):
            if number % 1000 == 0:
                advance(file.tell(), size)
            yield line

    with path.open("rb") as file, _damage_to(path):
        records = Records(lines(file))
        if "evidence" not in (header := records.take()):
            raise Unverified(f"{path} is not an evidence pack. For an export, name its folder.")
        keys = trust.keys(header["key"])
        with blaming(f"The checkpoint in {path}"):
            checkpoint = opened(header["checkpoint"], keys)
        for earlier in trust.earlier(keys):
            with blaming(f"Against {earlier.path}"):
                evidence.check_extension(header, earlier.checkpoint, checkpoint)
        events = evidence.check_events(header, records, checkpoint, keys)
    key = signer_of(header["checkpoint"], keys)
    return verdict(checkpoint, key, len(trust.against), events=events, about=header["evidence"])


def signer_of(note: str, keys: list[VerifierKey]) -> VerifierKey:
    return next(key for key in keys if key.signed(note))


def verdict(checkpoint: Checkpoint, key: VerifierKey, earlier: int, **more: object) -> Document:
    return {
        "verified": True,
        "events": checkpoint.size,
        "size": checkpoint.size,
        "root": in_base64(checkpoint.root),
        "key": str(key),
        "earlier_checkpoints": earlier,
        **more,
    }


def _lines(file: BinaryIO) -> Iterator[bytes]:
    return iter(partial(file.readline, LONGEST_LINE), b"")


@contextmanager
def _damage_to(path: Path) -> Iterator[None]:
    """A line may hold anything at all."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unverified(f"{path} is damaged, or was not written by Flowledger: {error}") from None

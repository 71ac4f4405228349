"""What the auditor brings: keys, and checkpoints that were kept earlier."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, compress, count
from operator import ne
from pathlib import Path
from typing import NamedTuple

from domain.audit.checkpoints import Checkpoint, VerifierKey, opened
from domain.audit.findings import Unverified, blaming
from domain.audit.merkle import HASH_SIZE

CHECKPOINT, KEY, EVENTS, LEAVES, CONTENTS = FILES = (
    "checkpoint",
    "key",
    "events.jsonl",
    "leaves",
    "contents.jsonl",
)
FORMAT_FILE, VALUES = ADDED_IN_FORMAT_2 = ("format", "values.jsonl")
LONGEST_NOTE = 1 << 16


class Earlier(NamedTuple):
    checkpoint: Checkpoint
    path: Path

    @contextmanager
    def compared_with(self, leaves: Callable[[], Iterable[bytes]]) -> Iterator[None]:
        """A checkpoint shows that history differs. An earlier export also shows where."""
        with blaming(f"Against {self.path}"):
            try:
                yield
            except Unverified:
                if (self.path / LEAVES).is_file():
                    sides = map(chain.from_iterable, (blocks_of(self.path / LEAVES), leaves()))
                    for offset in compress(count(), map(ne, *sides)):
                        position = offset // HASH_SIZE + 1
                        message = f"History was rewritten, first at position {position}."
                        raise Unverified(message, position) from None
                raise


class Trust(NamedTuple):
    given_keys: list[VerifierKey]
    against: list[Path]

    @classmethod
    def of(cls, keys: list[str] | None, against: list[Path] | None) -> "Trust":
        return cls([_key(text) for text in keys or ()], against or [])

    def keys(self, offered: str) -> list[VerifierKey]:
        """The key that an export or a server offers is trusted only if the auditor gave none."""
        with blaming("The key that came with it"):
            own = VerifierKey.parse(offered)
        return self.given_keys or [own]

    def earlier(self, keys: list[VerifierKey]) -> list[Earlier]:
        found = []
        for path in self.against:
            with blaming(str(path)):
                found.append(Earlier(opened(note_at(path), keys), path))
        return sorted(found, key=lambda each: each.checkpoint.size)


def note_at(path: Path) -> str:
    return text_of(path / CHECKPOINT if path.is_dir() else path)


def text_of(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = file.read(LONGEST_NOTE).strip().split("\n")
    return "".join(f"{line.rstrip()}\n" for line in lines)


def blocks_of(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, 1 << 20), b"")


def _key(text: str) -> VerifierKey:
    is_itself = text.count("+") >= 2 and not Path(text).exists()
    with blaming("--key" if is_itself else text):
        return VerifierKey.parse(text if is_itself else text_of(Path(text)))

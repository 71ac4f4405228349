"""RFC 6962 Merkle hashing over the ledger.

The event at position p is leaf p - 1. It completes one perfect subtree for each time that 2
divides p, besides its own leaf, and is stored with those hashes, lowest first. So the subtree of
2**level leaves that ends at position p is found at offset `level` of that event's hashes.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from domain.audit.commitments import proved

HASH_SIZE = 32


class Subtree(NamedTuple):
    last_position: int
    level: int

    def hash_in(self, stored_hashes: bytes) -> bytes:
        return stored_hashes[self.level * HASH_SIZE : (self.level + 1) * HASH_SIZE]


def leaf_hash(envelope: bytes) -> bytes:
    """Of an event's line, delivered or proved."""
    return sha256(b"\x00" + proved(envelope)).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


def subtrees(start: int, end: int) -> list[Subtree]:
    """The perfect subtrees that cover the leaves from `start` up to `end`, largest first."""
    found = []
    while start < end:
        level = (end - start).bit_length() - 1
        start += 1 << level
        found.append(Subtree(start, level))
    return found


def fold_hashes(hashes: Sequence[bytes]) -> bytes:
    """The root over the hashes of `subtrees`."""
    if not hashes:
        return sha256().digest()
    root = hashes[-1]
    for left in reversed(hashes[:-1]):
        root = node_hash(left, root)
    return root


class Frontier:
    """The right edge of a tree: all that is needed to extend it and to know its root."""

    def __init__(self, size: int = 0, hashes: Sequence[bytes] = ()) -> None:
        self.size = size
        self._hashes = list(hashes)

    def append(self, envelope: bytes) -> bytes:
        """Add a leaf, and return the hashes to store with it."""
        self.size += 1
        completed = [leaf_hash(envelope)]
        while self.size % (1 << len(completed)) == 0:
            completed.append(node_hash(self._hashes.pop(), completed[-1]))
        self._hashes.append(completed[-1])
        return b"".join(completed)

    def copy(self) -> "Frontier":
        return Frontier(self.size, self._hashes)

    def root(self) -> bytes:
        return fold_hashes(self._hashes)

"""Hashing a ledger from its first event on, and saying where it stops being what was signed."""

import re

from domain.audit.checkpoints import Checkpoint
from domain.audit.commitments import FORMAT, Malformed, delivered
from domain.audit.contents import Record
from domain.audit.findings import Unverified
from domain.audit.merkle import Frontier

_POSITION = re.compile(rb'"position":"([0-9]{1,18})"')


class Walk:
    def __init__(self) -> None:
        self.tree = Frontier()
        self._vouched_for = 0

    def step(self, envelope: bytes, recorded: bytes, width: int | None = None) -> None:
        """`recorded` is the first `width` bytes, or all, of the hashes stored with the event.

        Anyone could recompute those, so they prove nothing. They only say where to look.
        """
        position = self.tree.size + 1
        try:
            hashes = self.tree.append(envelope)
        except Malformed as fault:
            raise damaged(position, fault) from None
        if hashes[:width] != recorded or b'"position":"%d"' % position not in envelope:
            found = _POSITION.search(envelope)
            if found and int(found[1]) != position:
                how = f"holds event {int(found[1])}: events were removed, inserted or reordered"
            else:
                how = "does not match its recorded hash: it was changed"
            raise Unverified(f"Position {position} {how}.", position)

    def reach(self, checkpoint: Checkpoint) -> None:
        """Call it at the checkpoint's size, or at the end if the events run out before that."""
        first, size = self._vouched_for + 1, self.tree.size
        if size < checkpoint.size:
            raise cut_short(size, checkpoint)
        if self.tree.root() != checkpoint.root:
            raise rewritten(min(first, size), checkpoint)
        self._vouched_for = size


def cut_short(size: int, checkpoint: Checkpoint) -> Unverified:
    return Unverified(
        f"The events from position {size + 1} on are missing: a checkpoint covers "
        f"{checkpoint.size}, but there are {size}.",
        size + 1,
    )


def rewritten(first: int, checkpoint: Checkpoint) -> Unverified:
    where = f"between positions {first} and" if first < checkpoint.size else "at position"
    return Unverified(
        f"History was rewritten {where} {checkpoint.size}: the events do not lead to the root "
        "that was signed.",
        first,
    )


def with_values(position: int, proved_line: bytes, record: Record) -> bytes:
    try:
        return delivered(proved_line, record)
    except Malformed as fault:
        raise damaged(position, fault) from None


def require_known(format: object) -> None:
    if format not in range(1, FORMAT + 1):
        raise Unverified(f"It is of format {format!r:.20}. Upgrade this Flowledger to read it.")


def damaged(position: int, fault: Malformed) -> Unverified:
    return Unverified(f"Position {position} was changed: {fault}.", position)

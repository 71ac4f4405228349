"""An evidence pack: some of the ledger's events, each with the proof that it is in there.

It is JSON Lines: a header; each event with its values, then the logs and files that it refers to;
and a seal. Proofs alone would not show that an event was taken out of the pack, so the seal is a
signed note over a second Merkle tree, of the pack's own events.

An erasure may overtake the making of a pack. Its orders then follow a second, later checkpoint.
"""

from base64 import b64decode
from collections.abc import Iterable, Sequence
from typing import Any

import orjson

from domain.audit.absences import Absences
from domain.audit.checkpoints import Checkpoint, Signer, VerifierKey, in_base64, opened
from domain.audit.commitments import FORMAT, beside, proved
from domain.audit.contents import Content, Record, Records, contents_of
from domain.audit.findings import Unverified, blaming
from domain.audit.merkle import Frontier, leaf_hash
from domain.audit.proofs import is_consistent, is_included
from domain.audit.walk import cut_short, require_known, rewritten, with_values


class Packer:
    """Writes the lines."""

    def __init__(self, signer: Signer, about: str, note: str) -> None:
        self.checkpoint = Checkpoint.claimed_by(note)
        self._signer, self._about, self._note = signer, about, note
        self._packed = Frontier()

    def header(self, consistency: dict[int, list[bytes]], is_format_1: bool) -> bytes:
        """A ledger that has not grown since format 1 gives the very packs that it gave then."""
        return _line(
            evidence=self._about,
            **{} if is_format_1 else {"format": FORMAT},
            key=str(self._signer.key),
            checkpoint=self._note,
            consistency={str(size): _encoded(proof) for size, proof in consistency.items()},
        )

    def event(self, position: int, envelope: bytes, proof: Sequence[bytes]) -> bytes:
        self._packed.append(envelope)
        event, path = proved(envelope).decode(), _encoded(proof)
        return _line(position=position, event=event, **beside(envelope), proof=path)

    def later(self, note: str, consistency: Sequence[bytes]) -> bytes:
        return _line(checkpoint=note, consistency=_encoded(consistency))

    def seal(self) -> bytes:
        purpose = _purpose(self._about, self.checkpoint)
        return _line(seal=self._signer.sign(self._packed.size, self._packed.root(), purpose))


def packed_with(envelope: bytes) -> list[Content]:
    """Not an attempt's separate list of upstream attempts, which may name another project's."""
    return contents_of(envelope, but_for="upstream_digest")


def require_extension(earlier: Checkpoint, later: Checkpoint, proof: Iterable[str]) -> None:
    if earlier.size > later.size:
        raise cut_short(later.size, earlier)
    if not is_consistent(earlier.size, earlier.root, later.size, later.root, _decoded(proof)):
        raise rewritten(1, earlier)


def check_extension(header: Record, earlier: Checkpoint, checkpoint: Checkpoint) -> None:
    proof = header["consistency"].get(str(earlier.size))
    if proof is None and earlier.size < checkpoint.size:
        raise Unverified(
            f"The pack holds no proof for the checkpoint of {earlier.size} events. "
            "Make it again, with the same --against."
        )
    require_extension(earlier, checkpoint, proof or ())


def check_events(
    header: Record, records: Records, checkpoint: Checkpoint, keys: list[VerifierKey]
) -> int:
    """Returns how many there are."""
    require_known(header.get("format", 1))
    packed, absences, tree = Frontier(), Absences(), checkpoint
    while (record := records.take()).keys() & {"event", "checkpoint"}:
        if "checkpoint" in record:
            with blaming("The pack's later checkpoint"):
                tree = opened(record["checkpoint"], keys)
                require_extension(checkpoint, tree, record["consistency"])
            continue
        envelope, position = record["event"].encode(), record["position"]
        proof = _decoded(record["proof"])
        if not is_included(leaf_hash(envelope), position, tree.size, tree.root, proof):
            message = f"The event at position {position}, or its proof, was changed."
            raise Unverified(message, position)
        packed.append(envelope)
        envelope = with_values(position, envelope, record)
        absences.see(position, envelope)
        for content in packed_with(envelope):
            absences.check(content, records.pieces_of(content))
    absences.require_excused()
    if "seal" not in record or records.ahead is not None:
        raise Unverified("The pack does not end in its seal: lines were removed or added.")
    with blaming("The pack's seal"):
        seal = opened(record["seal"], keys, _purpose(header["evidence"], checkpoint))
    if (seal.size, seal.root) != (packed.size, packed.root()):
        raise Unverified(
            f"The pack was sealed with {seal.size} events, and its {packed.size} are not those."
        )
    return packed.size


def _purpose(about: str, checkpoint: Checkpoint) -> str:
    return f" evidence of {about} at {checkpoint.size}"


def _line(**record: Any) -> bytes:
    return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)


def _encoded(proof: Iterable[bytes]) -> list[str]:
    return [in_base64(each) for each in proof]


def _decoded(proof: Iterable[str]) -> list[bytes]:
    return [b64decode(each, validate=True) for each in proof]

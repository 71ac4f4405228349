"""How an event can lose a value and keep its leaf.

delivered  {…"data":{"message":"No such user"},"salts":"SEED 412+12"}
erased     {…"data":{"message":"[erased by erasure_…]"},"salts":"- 412+40:HASH"}
proved     {…"data":{"message":""},"commitments":"412:HASH"}

`412+12` says to skip 412 bytes, and that the next 12 are a value. HASH is the SHA-256 of a salt
and those bytes. Salts come from the seed, which an erasure therefore replaces with the salts of
the values that stay. Bytes are only ever cut and joined, so no proof rests on how JSON is written.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

FORMAT = 2
"""Of exports, evidence packs and backups. In format 1 no event has commitments."""

MARKER = re.compile(r"\[erased by (erasure_\w{1,40})\]", re.ASCII)

_SALTS, _COMMITMENTS, _END = b',"salts":"', b',"commitments":"', b'"}'
_NO_SEED = b"-"
_SALT_SIZE, _HASH_SIZE = 32, 64  # in hex digits
_SEED = re.compile(rb"[\w-]{22}|-")
_PLACE = re.compile(rb"(0|[1-9]\d{0,8})\+([1-9]\d{0,8})(?::([0-9a-f]{32}|[0-9a-f]{64}))?")


class Malformed(ValueError):
    """No server wrote this line, and no erasure made it."""


class Span(NamedTuple):
    """A value in a line."""

    before: bytes
    """The bytes between the previous value and this one."""
    text: bytes
    """The inside of a JSON string or object."""
    proof: bytes
    """Its salt, or once it is erased its hash."""
    erased_by: str | None = None

    @property
    def commitment(self) -> bytes:
        return self.proof if self.erased_by else sha256(self.proof + self.text).hexdigest().encode()

    def holding(self, plain: str) -> bytes:
        """The bytes that make its place read as this text, which must need no escapes."""
        return (f'"{plain}":"{plain}"' if self.before.endswith(b"{") else plain).encode()


def marker(erasure: str) -> str:
    """What stands in the place of a value. It is text, so that every shape still loads."""
    if not MARKER.fullmatch(text := f"[erased by {erasure}]"):
        raise ValueError(f"{erasure!r} is not the id of an erasure.")
    return text


def salted(pieces: Sequence[bytes], seed: bytes) -> bytes:
    """The delivered line of an event's JSON, given in pieces of which every second is a value."""
    sizes = tuple(map(len, pieces[:-1]))
    places = b" %d+%d" * (len(sizes) // 2) % sizes
    return b"".join((*pieces[:-1], pieces[-1][:-1], _SALTS, seed, places, _END))


def spans_of(line: bytes) -> tuple[list[Span], bytes]:
    """A delivered line's values, and what is between the last one and the salts."""
    body, attribute = _split(line, _SALTS)
    if attribute is None:
        return [], line
    seed, *places = attribute.split(b" ")
    spans, end = [], 0
    for number, place in enumerate(places):
        found = _PLACE.fullmatch(place)
        if not found or bool(found[3]) != (seed == _NO_SEED):
            raise Malformed("its salts cannot be read")
        start = end + int(found[1])
        before, end = body[end:start], start + int(found[2])
        proof = found[3] or sha256(b"%b %d" % (seed, number)).hexdigest()[:_SALT_SIZE].encode()
        span = Span(before, body[start:end], proof)
        spans.append(_as_erased(span) if len(proof) == _HASH_SIZE else span)
    if not spans or end >= len(body) or not _SEED.fullmatch(seed):
        raise Malformed("its salts cannot be read")
    return spans, body[end:]


def proved(line: bytes) -> bytes:
    """The bytes that its leaf is the hash of. A line without salts is its own."""
    spans, rest = spans_of(line)
    if not spans:
        return line
    hashes = b" ".join([b"%d:%b" % (len(span.before), span.commitment) for span in spans])
    return b"".join((*[span.before for span in spans], rest, _COMMITMENTS, hashes, _END))


def erase(line: bytes, numbers: Collection[int], erasure: str) -> bytes:
    """Without those of its values, counted from 0. One that is erased already stays as it is."""
    spans, rest = spans_of(line)
    if unknown := set(numbers) - set(range(len(spans))):
        raise ValueError(f"The event has no value number {min(unknown)}.")
    if not numbers:
        return line
    for number in numbers:
        if not (span := spans[number]).erased_by:
            text = span.holding(marker(erasure))
            spans[number] = Span(span.before, text, span.commitment, erasure)
    places = (b" %d+%d:%b" % (len(span.before), len(span.text), span.proof) for span in spans)
    body = (span.before + span.text for span in spans)
    return b"".join((*body, rest, _SALTS, _NO_SEED, *places, _END))


def erasures_in(line: bytes) -> dict[int, str]:
    """The erasure that a delivered line names for each value that it lacks, by number."""
    if _split(line, _COMMITMENTS)[1] is not None:
        raise Malformed("its values are missing")
    if _SALTS + _NO_SEED + b" " not in line:
        return {}
    named = enumerate(span.erased_by for span in spans_of(line)[0])
    return {number: erasure for number, erasure in named if erasure}


def beside(line: bytes) -> dict[str, Any]:
    """What an export or an evidence pack holds beside the proved bytes, if anything."""
    if (salts := _split(line, _SALTS)[1]) is None:
        return {}
    return {"salts": salts.decode(), "values": [span.text.decode() for span in spans_of(line)[0]]}


def delivered(proved_line: bytes, record: Mapping[str, Any]) -> bytes:
    """From the proved bytes and what was `beside` them, which must be what they commit to."""
    if "salts" not in record:
        return proved_line
    body, _ = _split(proved_line, _COMMITMENTS)
    salts, texts = record["salts"].encode(), [text.encode() for text in record["values"]]
    pieces, start = [], 0
    for place, text in zip(_PLACE.finditer(salts, salts.find(b" ")), texts, strict=False):
        pieces += [body[start : (start := start + int(place[1]))], text]
    line = b"".join((*pieces, body[start:], _SALTS, salts, _END))
    with suppress(Malformed):  # as when a value has another length
        if len(pieces) == 2 * len(texts) and proved(line) == proved_line:
            return line
    raise Malformed("its values are not those that it commits to")


def _as_erased(span: Span) -> Span:
    """No hash covers what stands in its place, so that must be the marker and nothing else."""
    found = MARKER.search(span.text.decode(errors="replace"))
    if not found or span.text != span.holding(found[0]):
        raise Malformed("something else stands in the place of an erased value")
    return span._replace(erased_by=found[1])


def _split(line: bytes, name: bytes) -> tuple[bytes, bytes | None]:
    """Takes off the last attribute, if it is this one. Any other line ends with its data's `}`."""
    if line.endswith(_END):
        body, found, attribute = line[: -len(_END)].rpartition(name)
        if found and b'"' not in attribute:
            return body, attribute
    return line, None

"""RFC 6962 proofs. A proof is the roots of some spans of leaves, so the same list of spans says
which hashes to fetch and how to check them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from domain.audit.merkle import HASH_SIZE, fold_hashes, node_hash


class Span(NamedTuple):
    """The leaves from `start` up to `end`."""

    start: int
    end: int


def inclusion_spans(position: int, size: int) -> list[Span]:
    """The siblings on the way from an event's leaf up to the root."""
    return _descend(position, size, to_leaf=True)[1]


def consistency_spans(old_size: int, size: int) -> list[Span]:
    """The last subtree of the old tree, unless that is all of it, then its siblings."""
    if old_size in (0, size):
        return []
    last, siblings = _descend(old_size, size, to_leaf=False)
    return [last, *siblings] if last.start else siblings


def is_included(leaf: bytes, position: int, size: int, root: bytes, proof: Sequence[bytes]) -> bool:
    if not 0 < position <= size or not _fits(proof, spans := inclusion_spans(position, size)):
        return False
    for span, sibling in zip(spans, proof, strict=True):
        leaf = node_hash(sibling, leaf) if span.end < position else node_hash(leaf, sibling)
    return leaf == root


def is_consistent(
    old_size: int, old_root: bytes, size: int, root: bytes, proof: Sequence[bytes]
) -> bool:
    if not 0 <= old_size <= size or not _fits(proof, spans := consistency_spans(old_size, size)):
        return False
    if not spans:
        return old_root == (root if old_size == size else fold_hashes([]))
    steps = list(zip(spans, proof, strict=True))
    old = new = steps.pop(0)[1] if spans[0].end == old_size else old_root
    for span, sibling in steps:
        if span.end < old_size:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    return (old, new) == (old_root, root)


def _descend(position: int, size: int, to_leaf: bool) -> tuple[Span, list[Span]]:
    """To the leaf, or the largest subtree, that ends at `position`. Siblings come lowest first."""
    start, end, siblings = 0, size, []
    while end - start > 1 if to_leaf else end > position:
        middle = start + (1 << (end - start - 1).bit_length() - 1)
        if position <= middle:
            siblings.append(Span(middle, end))
            end = middle
        else:
            siblings.append(Span(start, middle))
            start = middle
    return Span(start, end), siblings[::-1]


def _fits(proof: Sequence[bytes], spans: Sequence[Span]) -> bool:
    return len(proof) == len(spans) and all(len(each) == HASH_SIZE for each in proof)

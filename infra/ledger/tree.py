"""Reading the Merkle tree that is stored with the events."""

from collections.abc import Sequence

from domain.audit.findings import Unverified
from domain.audit.merkle import Frontier, Subtree, fold_hashes, subtrees
from domain.audit.proofs import Span
from projections.events import hashes_at
from projections.tables import Connection


def subtree_hashes(connection: Connection, subtrees: Sequence[Subtree]) -> list[bytes]:
    positions = {subtree.last_position for subtree in subtrees}
    stored = hashes_at(connection, positions)
    if missing := min(positions - stored.keys(), default=None):
        raise Unverified(f"The event at position {missing} is missing.", missing)
    return [subtree.hash_in(stored[subtree.last_position]) for subtree in subtrees]


def tree_at(connection: Connection, size: int) -> Frontier:
    return Frontier(size, subtree_hashes(connection, subtrees(0, size)))


def span_roots(connection: Connection, spans: Sequence[Span]) -> list[bytes]:
    """In one round trip."""
    covers = [subtrees(*span) for span in spans]
    hashes = iter(subtree_hashes(connection, [subtree for cover in covers for subtree in cover]))
    return [fold_hashes([next(hashes) for _ in cover]) for cover in covers]

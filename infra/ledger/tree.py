"""Reading the Merkle tree that is stored with the events."""

from collections.abc import Sequence

from domain.audit.findings import Unverified
from domain.audit.merkle import Subtree, fold_hashes, subtrees
from domain.audit.proofs import Span
from projections.tables import Connection


def subtree_hashes(connection: Connection, subtrees: Sequence[Subtree]) -> list[bytes]:
    query = "SELECT notification_id, hashes FROM events WHERE notification_id = ANY(%s::bigint[])"
    positions = {subtree.last_position for subtree in subtrees}
    rows = connection.execute(query, [list(positions)], binary=True)
    stored = {row["notification_id"]: row["hashes"] for row in rows}
    if missing := min(positions - stored.keys(), default=None):
        raise Unverified(f"The event at position {missing} is missing.", missing)
    return [subtree.hash_in(stored[subtree.last_position]) for subtree in subtrees]


def span_roots(connection: Connection, spans: Sequence[Span]) -> list[bytes]:
    """In one round trip."""
    covers = [subtrees(*span) for span in spans]
    hashes = iter(subtree_hashes(connection, [subtree for cover in covers for subtree in cover]))
    return [fold_hashes([next(hashes) for _ in cover]) for cover in covers]


def tree_size(connection: Connection) -> int:
    [row] = connection.execute("SELECT coalesce(max(notification_id), 0) AS size FROM events")
    return int(row["size"])


def leaf_hashes(connection: Connection, after: int, last: int) -> bytes:
    query = """SELECT string_agg(substr(hashes, 1, 32), '' ORDER BY notification_id) AS leaves
               FROM events WHERE notification_id > %s AND notification_id <= %s"""
    [row] = connection.execute(query, [after, last], binary=True)
    return bytes(row["leaves"] or b"")

"""Reading the Merkle tree that is stored with the events."""

from collections.abc import Sequence

from domain.audit.merkle import Subtree
from projections.tables import Connection


def subtree_hashes(connection: Connection, subtrees: Sequence[Subtree]) -> list[bytes]:
    query = "SELECT notification_id, hashes FROM events WHERE notification_id = ANY(%s::bigint[])"
    rows = connection.execute(query, [[subtree.last_position for subtree in subtrees]])
    stored = {row["notification_id"]: row["hashes"] for row in rows}
    return [subtree.hash_in(stored[subtree.last_position]) for subtree in subtrees]

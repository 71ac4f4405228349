"""Telling the commits of this installation's servers from rows that someone else has added.

The last event of each commit has a MAC of the ledger's size and root. A server continues and signs
only a head whose MAC it has checked, so one MAC vouches for all events before it.
"""

import hmac
import logging
from collections.abc import Callable
from contextlib import suppress

from domain.audit.findings import Unverified
from domain.audit.merkle import Frontier
from infra.ledger.keys import has_only_new, keys_in, require_shared_keys
from infra.ledger.marks import KeptMarks, Mark
from infra.ledger.tree import tree_at
from infra.system.data_folder import DataFolder
from projections.events import last_macs, newest_mac
from projections.tables import Connection

log = logging.getLogger(__name__)

TAG_BYTES = 12  # a guess cannot be tested without a server, which stops at the first wrong one
COMMITS_LOOKED_AT = 100


class Authenticator:
    """A MAC has a tag for each key. One is enough, so replacing a key leaves no gap."""

    def __init__(self, folder: DataFolder, installation_id: str) -> None:
        self._folder, self._shared = folder, keys_in(folder)
        self._kept = KeptMarks(folder, installation_id)
        purpose = f"commits of {installation_id}".encode()
        self._keys = [hmac.digest(key, purpose, "sha256") for key in self._shared.values()]

    def mac(self, tree: Frontier) -> bytes:
        return b"".join(self._tags(tree))

    def head(self, connection: Connection) -> Frontier:
        """Use the tree that was checked: a second read could find other hashes."""
        size, mac = newest_mac(connection)
        tree = tree_at(connection, size)
        if size and not (self._is_right(mac, tree) or self._is_trusted(connection, tree)):
            raise Unverified(
                f"No server of this installation committed the ledger as it stands at position "
                f"{size}. See `flowledger outage status`."
            )
        return tree

    def last_authentic(self, connection: Connection, known: Callable[[], list[Mark]]) -> Frontier:
        """The head, or else the longest part of the ledger that a server is known to have made."""
        with suppress(Unverified):
            return self.head(connection)
        marks = [mark for mark in (*known(), self._kept.trusted()) if mark and mark.root]
        macs = last_macs(connection, COMMITS_LOOKED_AT)
        for size in sorted({*macs, *(mark.size for mark in marks)}, reverse=True):
            with suppress(Unverified):
                tree = tree_at(connection, size)
                if self._is_right(macs.get(size), tree) or any(m.is_of(tree) for m in marks):
                    return tree
        return Frontier()

    def start(self, connection: Connection, accept_new_keys: bool = False) -> None:
        """Refuse a data folder with other keys than the installation's."""
        with connection.transaction():
            has_new_keys = has_only_new(connection, self._shared)
            require_shared_keys(connection, self._folder, self._shared, accept_new_keys)
            if has_new_keys or not self._kept.trusted():
                self._take_on_trust(connection, has_new_keys)

    def _take_on_trust(self, connection: Connection, has_new_keys: bool) -> None:
        """Once, for a ledger that has no MACs or whose keys are all lost."""
        tree = Frontier()
        if has_new_keys or not last_macs(connection, 1):
            tree = tree_at(connection, newest_mac(connection)[0])
        signed = self._kept.last_signed()
        if (first := signed.size + 1 if signed else 1) <= tree.size:
            log.warning(
                "Events %d to %d cannot be authenticated, and are trusted.", first, tree.size
            )
        self._kept.trust(tree)

    def _is_trusted(self, connection: Connection, tree: Frontier) -> bool:
        if trusted := self._kept.trusted():
            return any(mark and mark.is_of(tree) for mark in (trusted, self._kept.last_signed()))
        return not last_macs(connection, 1)  # as for a backup that is taken before the upgrade

    def _is_right(self, mac: bytes | None, tree: Frontier) -> bool:
        given = (mac or b"")[:TAG_BYTES], (mac or b"")[TAG_BYTES:]
        return any(map(hmac.compare_digest, given, self._tags(tree)))

    def _tags(self, tree: Frontier) -> list[bytes]:
        message = tree.size.to_bytes(8) + tree.root()
        return [hmac.digest(key, message, "sha256")[:TAG_BYTES] for key in self._keys]

"""Telling a log that retention removed from one that somebody did: an event announces the first."""

from collections.abc import Iterable
from datetime import datetime
from itertools import chain

import orjson

from domain.audit.contents import Content

# LogsPruned's. Spelled out, since verifying offline loads no event classes.
PRUNED = "flowledger.installation.logs_pruned"
_MARK = PRUNED.encode()


class Absences:
    """Checks contents in the order of their events. A pruning comes after the logs that it
    excuses, so a missing log is judged only at the end.
    """

    def __init__(self) -> None:
        self.found = self.pruned = 0
        self._first_and_latest: list[Content] = []
        self._pruned_before: datetime | None = None

    def see(self, envelope: bytes) -> None:
        if _MARK in envelope and (event := orjson.loads(envelope))["type"] == PRUNED:
            before = datetime.fromisoformat(event["data"]["before"])
            self._pruned_before = max(before, self._pruned_before or before)

    def check(self, content: Content, pieces: Iterable[bytes]) -> None:
        rest = iter(pieces)
        first = next(rest, None)
        if first is None and content.attempt and not content.is_empty_log:
            later = [*self._first_and_latest[1:], content]  # the ledger's time may be set back
            self._first_and_latest[1:] = [max(later, key=lambda each: each.recorded_at)]
            self.pruned += 1
        else:
            content.require(() if first is None else chain([first], rest))
            self.found += not content.is_empty_log

    def require_excused(self) -> None:
        for content in self._first_and_latest:
            if not (self._pruned_before and content.recorded_at < self._pruned_before):
                content.require(())

"""A stream's state at some version, and how events move it on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cachetools import LRUCache

from domain.kernel.aggregates import Aggregate, Change, evolve, index_changes
from domain.kernel.events import Fact
from domain.kernel.indexes import Entry

HEAVIEST = 1000  # so that the largest state still fits a cache


class Stream(NamedTuple):
    state: Aggregate
    version: int
    entries: tuple[Entry, ...] | None = None
    """The state's own, if they have been worked out: the next event compares with them."""


def fold(stream: Stream | None, items: Iterable[Fact | Stream]) -> Stream | None:
    """The repository's projector. A `Stream` among the items is a snapshot."""
    for item in items:
        if isinstance(item, Stream):
            stream = item
        else:
            stream = Stream(evolve(stream.state if stream else None, item), item.stream_version)
    return stream


def advance(stream: Stream | None, fact: Fact) -> tuple[Stream, Change[Any], list[Entry]]:
    """The stream after one more event, what that changed, and the index entries that follow."""
    before, _, old = stream or (None, 0, ())
    if old is None:
        old = tuple(stream.state.entries()) if stream else ()
    after = evolve(before, fact)
    new = tuple(after.entries())
    entries = index_changes(old, new)
    entries += fact.event.entries(fact)
    return Stream(after, fact.stream_version, new), Change(fact, before, after), entries


def stream_cache(size: int) -> LRUCache[Any, Stream | None]:
    return LRUCache(size, lambda stream: min(stream.state.weight, HEAVIEST) if stream else 1)

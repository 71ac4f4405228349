"""What is committed, read on demand and kept in bounded caches."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any

from cachetools import LRUCache

from domain.kernel.indexes import Index
from infra.ledger.application import Ledger
from infra.ledger.streams import Stream, stream_cache
from projections.index_entries import first_entries

PAGE_SIZE = 256
CACHED_STATES = 32_000
CACHED_ENTRIES = 100_000
CACHED_RECALLS = 5000

Bucket = tuple[str, str]  # an index's name, and a key


@dataclass(slots=True)
class Page:
    """The start of a bucket: all its entries up to `last`, or with None, the whole bucket."""

    entries: dict[str, Any] = field(default_factory=dict)
    last: str | None = None
    _is_in_order: bool = True

    def in_order(self) -> Iterator[tuple[str, Any]]:
        if not self._is_in_order:
            self.entries, self._is_in_order = dict(sorted(self.entries.items())), True
        return iter(self.entries.items())

    def apply(self, changes: Mapping[str, Any]) -> None:
        for order, value in changes.items():
            if value is None:
                self.entries.pop(order, None)
            elif self.last is None or order <= self.last:
                if self.entries and order not in self.entries:
                    self._is_in_order = False
                self.entries[order] = value
        if len(self.entries) > 2 * PAGE_SIZE:
            kept = list(islice(self.in_order(), PAGE_SIZE))
            self.entries, self.last = dict(kept), kept[-1][0]


class Committed:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self._streams = stream_cache(CACHED_STATES)
        self._recalled = stream_cache(CACHED_RECALLS)
        self._pages: LRUCache[Bucket, Page] = LRUCache(
            CACHED_ENTRIES, lambda page: 1 + len(page.entries)
        )

    @cached_property
    def unbuilt(self) -> frozenset[str]:
        """The projections that were still to be built when it first asked."""
        return self.ledger.unbuilt()

    def stream(self, id: str) -> Stream | None:
        try:
            return self._streams[id]
        except KeyError:
            return self.streams([id])[id]

    def streams(self, ids: Iterable[str]) -> dict[str, Stream | None]:
        wanted = list(ids)
        found = {id: self._streams[id] for id in wanted if id in self._streams}
        if missing := list(dict.fromkeys(id for id in wanted if id not in found)):
            loaded = self.ledger.streams(missing)
            self._streams.update(loaded)
            found.update(loaded)
        return found

    def stream_at(self, id: str, version: int) -> Stream | None:
        """The past never changes, so nothing outdates these."""
        if (id, version) not in self._recalled:
            self._recalled[id, version] = self.ledger.stream_at(id, version)
        return self._recalled[id, version]

    def entries(self, index: Index[Any], key: str) -> Iterator[tuple[str, Any]]:
        bucket = (index.name, key)
        page = self._page(bucket)
        if page is None or (page.last is not None and not page.entries):
            page = self._pages[bucket] = self._fetch(index, [key], "")[key]
        if page.last is None:
            return page.in_order()
        return chain(page.in_order(), self._entries_after(index, key, page))

    def _entries_after(self, index: Index[Any], key: str, page: Page) -> Iterator[tuple[str, Any]]:
        while page.last is not None:
            page = self._fetch(index, [key], page.last + "\x01")[key]
            yield from page.entries.items()

    def prefetch(self, index: Index[Any], keys: Iterable[str]) -> None:
        if missing := [key for key in dict.fromkeys(keys) if (index.name, key) not in self._pages]:
            for key, page in self._fetch(index, missing, "").items():
                self._pages[index.name, key] = page

    def attachment(self, key: str) -> bytes | None:
        with self.ledger.datastore.get_connection() as connection:
            query = "SELECT content FROM attachments WHERE key = %s"
            row = connection.execute(query, [key], binary=True).fetchone()
        return row["content"] if row else None

    def keep_alive(self) -> None:
        """PostgreSQL ends a transaction that stays idle, so that a paused server frees the lock."""
        with self.ledger.datastore.get_connection() as connection:
            connection.execute("SELECT")

    def know_empty(self, bucket: Bucket) -> None:
        if bucket not in self._pages:
            self._pages[bucket] = Page()

    def absorb(
        self, streams: Mapping[str, Stream | None], entries: Mapping[Bucket, Mapping[str, Any]]
    ) -> None:
        """Take in what this server has just committed."""
        self._streams.update(streams)
        for bucket, changes in entries.items():
            if (page := self._page(bucket)) is not None:
                size = len(page.entries)
                page.apply(changes)
                if len(page.entries) != size:
                    self._pages[bucket] = page  # weigh it again

    def forget(self, ids: Iterable[str]) -> None:
        """Drop what another server's events on these streams may have outdated."""
        for id in ids:
            self._streams.pop(id, None)
        self._pages = LRUCache(CACHED_ENTRIES, self._pages.getsizeof)

    def _page(self, bucket: Bucket) -> Page | None:
        try:
            return self._pages[bucket]  # `get` would look it up twice
        except KeyError:
            return None

    def _fetch(self, index: Index[Any], keys: list[str], start: str) -> dict[str, Page]:
        pages = {key: Page() for key in keys}
        with self.ledger.datastore.get_connection() as connection:
            rows = first_entries(connection, index.name, keys, start, PAGE_SIZE, self.unbuilt)
        for row in rows:
            page = pages[row["key"]]
            page.entries[row["place"]] = index.row(*row["value"]) if index.row else row["value"]
            if len(page.entries) == PAGE_SIZE:
                page.last = row["place"]
        return pages

"""How far a Kafka partition has been read, and whether reading can go on from there."""

from typing import NamedTuple, Self


class Bookmark(NamedTuple):
    offset: int
    """Of the next message to take in."""
    topic_id: str = ""
    """Brokers give one from Kafka 2.8 on."""
    last: str = ""
    """The fingerprint of the message before, which tells topics apart where there is no id."""

    @classmethod
    def parse(cls, stored: bytes) -> Self:
        offset, *rest = stored.decode().split(",")
        return cls(int(offset), *rest)

    def follows(self, fingerprint: str) -> bool:
        """An older one has only an offset, or ends in a checksum: then only its time counts."""
        time = fingerprint.partition("+")[0]
        return self.last in ("", fingerprint) or self.last.startswith(f"{time}-")

    def __bytes__(self) -> bytes:
        return ",".join(map(str, self)).encode()


class Extent(NamedTuple):
    """What a partition holds now."""

    first: int
    end: int
    topic_id: str


class Gap(NamedTuple):
    """Messages that may never have been read, and where to go on."""

    offset: int
    problem: str
    resume: Bookmark


def find_gap(bookmark: Bookmark, extent: Extent) -> Gap | None:
    is_another = bookmark.topic_id and extent.topic_id not in ("", bookmark.topic_id)
    if is_another or bookmark.offset > extent.end:
        return replaced(bookmark, extent)
    if (count := extent.first - bookmark.offset) > 0:
        problem = (
            f"The brokers deleted offsets {bookmark.offset} to {extent.first - 1} before they were "
            f"read, so up to {count:,} triggers are lost. Have their senders repeat them."
        )
        return Gap(bookmark.offset, problem, Bookmark(extent.first, extent.topic_id))
    return None


def replaced(bookmark: Bookmark, extent: Extent) -> Gap:
    """Reading a message twice does no harm, since its id is known by then."""
    problem = (
        f"The topic was made anew, or cut short, after it had been read up to offset "
        f"{bookmark.offset}. It is read again from its start. Triggers that the old one held past "
        "that offset are lost: have their senders repeat them."
    )
    return Gap(bookmark.offset, problem, Bookmark(extent.first, extent.topic_id))

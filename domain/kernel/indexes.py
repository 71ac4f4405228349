"""Decision indexes: what a decision looks up besides aggregates.

An index maps a key to an ordered bucket of values. Aggregates and events declare their entries;
the unit of work keeps them current, so a handler sees the effect of every event before it.
"""

from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, Generic, NamedTuple

from typing_extensions import TypeVar

V = TypeVar("V", default=str)

Key = str | tuple[str, ...]


INDEXES: dict[str, "Index[Any]"] = {}


class Entry(NamedTuple):
    index_name: str
    key: str
    order: str
    value: Any  # None takes the entry away


class Index(Generic[V]):
    """Values are strings, or named tuples of JSON values that `row` builds.

    A new index, or a change to its row or `version`, builds the entries anew at the next start.
    Raise `version` when the same events should give other entries.

    That reads the unfinished streams, or with `history`, the instances and runs that have succeeded
    too. Naming the kinds of `streams` that make its entries spares it the others.
    """

    def __init__(
        self,
        name: str,
        row: Callable[..., V] | None = None,
        version: int = 1,
        history: bool = False,
        streams: tuple[str, ...] = (),
    ) -> None:
        self.name = name
        self.row = row
        self.history, self.streams = history, streams
        self.version = " ".join([str(version), *getattr(row, "_fields", ())])
        if INDEXES.setdefault(name, self) is not self:
            raise TypeError(f"Two indexes are named {name}.")

    def entry(self, key: Key, value: V, order: str = "") -> Entry:
        """`order` sorts a bucket, and tells its entries apart."""
        return Entry(self.name, key_text(key), order, value)

    def removal(self, key: Key, order: str = "") -> Entry:
        return Entry(self.name, key_text(key), order, None)


def key_text(key: Key) -> str:
    return key if isinstance(key, str) else "/".join(key)


@lru_cache(maxsize=4096)
def _utc_text(moment: datetime) -> str:
    return moment.isoformat(timespec="microseconds")


def instant_key(moment: datetime) -> str:
    """Text that sorts as time does, and that `datetime.fromisoformat` reads back."""
    return _utc_text(moment.astimezone(UTC))

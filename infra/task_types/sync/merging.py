"""Merging rows by their key. Of several files, a later one's row wins.

A merge has a cost of its own, so small files share one. All their rows are still written, those
of one key in the order of their files.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from infra.task_types.storage.listing import File
from infra.task_types.sync.engines.store import Store
from infra.task_types.sync.file_sets import FileSet
from infra.task_types.sync.rows import BATCH_BYTES, Batch, Rows
from infra.task_types.sync.staging import Stage

_MOST_ROWS = 100_000


class _Held(NamedTuple):
    file: File
    batches: list[Batch]


def merge(store: Store, table: str, rows: Rows, key: list[str], files: FileSet | None) -> int:
    """How many rows there were."""
    if files is None or len(files.chosen) == 1:
        return _merge(store, table, rows, key)
    if not store.can_retry(table, key):
        return sum(_merge(store, table, part, key) for _, part in files.one_by_one(rows))
    return _Merger(store, table, rows, key, files).run()


def _merge(store: Store, table: str, rows: Rows, key: list[str]) -> int:
    with Stage(store, table, rows, key) as stage:
        stage.merge(key)
        return stage.count


class _Merger:
    def __init__(
        self, store: Store, table: str, rows: Rows, key: list[str], files: FileSet
    ) -> None:
        self._store, self._table, self._key = store, table, key
        self._rows, self._files = rows, files

    def run(self) -> int:
        held, count, rows, size = list[_Held](), 0, 0, 0
        for file, part in self._files.one_by_one(self._rows):
            first, rest = list[Batch](), iter(part.batches)
            for batch in rest:
                first.append(batch)
                rows += len(batch[0])
                size += sum(column.get_total_buffer_size() for column in batch)
                if rows > _MOST_ROWS or size > 4 * BATCH_BYTES:  # this file goes alone, in a stream
                    count += self._together(held) + self._alone(chain(first, rest))
                    held, rows, size = [], 0, 0
                    break
            else:
                held += [_Held(file, first)] * bool(first)
        return count + self._together(held)

    def _alone(self, batches: Iterator[Batch]) -> int:
        return _merge(self._store, self._table, self._rows._replace(batches=batches), self._key)

    def _together(self, held: list[_Held]) -> int:
        """What fails is done again file by file, which names the file, or else succeeds."""
        if len(held) > 1 and (rounds := self._rounds(held)) and self._succeed(rounds):
            return sum(len(batch[0]) for batch in rounds)
        count = 0
        for file, batches in held:
            with self._files.blaming(file):
                count += self._alone(iter(batches))
        return count

    def _rounds(self, held: list[_Held]) -> list[Batch]:
        """The first row of each key, then the second, and so on, unless one file repeats a key.

        Two spellings that the target takes for one key meet in the first round, which then fails.
        """
        places = list(map(self._rows.names.index, self._key))
        seen, turns = Counter[tuple[str, ...]](), list[int]()
        for _, batches in held:
            keys = [
                key
                for batch in batches
                for key in zip(*(batch[place].to_pylist() for place in places), strict=True)
            ]
            if len(set(keys)) < len(keys):
                return []
            seen.update(keys)
            turns += map(seen.__getitem__, keys)
        every = (batch for _, batches in held for batch in batches)
        columns = list(map(pa.concat_arrays, zip(*every, strict=True)))
        numbers = pa.array(turns, pa.int32())
        chosen = (pc.equal(numbers, turn + 1) for turn in range(max(turns, default=0)))
        return [[column.filter(mask) for column in columns] for mask in chosen]

    def _succeed(self, rounds: list[Batch]) -> bool:
        store, rows = self._store, self._rows
        with Stage(store, self._table, rows._replace(batches=rounds[:1]), self._key) as stage:

            def merge_all() -> None:
                stage.merge(self._key)
                for batch in rounds[1:]:
                    stage.refill(rows._replace(batches=[batch]))
                    stage.merge(self._key)

            return store.succeeds(merge_all)

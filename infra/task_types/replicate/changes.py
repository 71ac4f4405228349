"""What a stretch of the log did to one table, and what that comes to for each key."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from infra.task_types.sync.rows import Batch

Vector = np.ndarray[Any, Any]

# What a row stands for. A REPLACED one is directly followed by the UPDATED one that replaces it,
# and may be absent if the key stays. Those that are gone may have nothing but their key.
INSERTED, UPDATED, REPLACED, DELETED = range(4)


class Changes(NamedTuple):
    table: str
    kinds: Vector
    columns: Batch
    kept: Mapping[int, Vector] = {}
    """By a column's place, the rows that do not say its value, since it has not changed."""


class Truncated(NamedTuple):
    table: str


class Net(NamedTuple):
    """The last word on each key."""

    gone: Batch
    """The keys that have no row in the end."""
    rows: Batch
    is_live: Vector
    """Of each of `rows`. The others are the last that was seen of a key which is gone."""
    kept: dict[int, Vector]
    """By a column's place, those of `rows` whose value only the target knows."""
    earlier_keys: Batch
    """Under which it knows them."""
    has_moved: Vector


def net(changes: Changes, key: Sequence[int], with_deleted: bool) -> Net:
    """`key` has the places of its columns."""
    kinds, columns = changes.kinds, changes.columns
    groups, places = _groups([columns[place] for place in key]), np.arange(len(kinds))
    last, last_row = (np.full(groups.max() + 1, -1) for _ in range(2))
    np.maximum.at(last, groups, places)
    np.maximum.at(last_row, groups[kinds <= UPDATED], places[kinds <= UPDATED])
    is_live = last == last_row
    chosen = np.sort(last_row[last_row >= 0] if with_deleted else last_row[is_live])
    rows, kept, earlier = [column.take(chosen) for column in columns], {}, chosen
    if changes.kept:
        before, first = _histories(kinds.tolist(), groups.tolist())
        earlier = np.array(first)[chosen]
        for place, is_kept in changes.kept.items():
            told_by = [*range(len(kinds)), -1]  # so -1 leads to itself
            for row in np.flatnonzero(is_kept).tolist():
                told_by[row] = told_by[before[row]]
            tellers = np.array(told_by)[chosen]
            rows[place] = columns[place].take(np.where(tellers < 0, chosen, tellers))
            if (tellers < 0).any():
                kept[place] = tellers < 0
    return Net(
        [columns[place].take(last[~is_live]) for place in key],
        rows,
        is_live[groups[chosen]],
        kept,
        [columns[place].take(earlier) for place in key],
        groups[earlier] != groups[chosen],
    )


def _groups(key: Batch) -> Vector:
    """A number from 0 up for each row, which it shares with those of the same key."""
    groups: Vector | None = None
    for column in key:
        own = pc.dictionary_encode(column, "encode").indices.to_numpy().astype(np.int64)
        groups = own if groups is None else np.unique_inverse(groups * len(own) + own)[1]
    assert groups is not None
    return groups


def _histories(kinds: list[int], groups: list[int]) -> tuple[list[int], list[int]]:
    """For each row, the one that it updates or else -1, and the one that has its first key."""
    before, first = [-1] * len(kinds), list(range(len(kinds)))
    latest: dict[int, int] = {}
    for row, kind in enumerate(kinds):
        if kind == UPDATED:
            old = row - 1 if row and kinds[row - 1] == REPLACED else row
            before[row] = latest.get(groups[old], -1)
            first[row] = first[before[row]] if before[row] >= 0 else old
        if kind <= UPDATED:
            latest[groups[row]] = row
    return before, first

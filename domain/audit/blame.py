"""Which revision of a text brought in each of its lines."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from typing import TypeVar

R = TypeVar("R")

MOST_LINES_MATCHED_EXACTLY = 2000  # beyond it, repeated lines would take quadratic time


def blame(revisions: Iterable[tuple[str, R]]) -> list[tuple[str, R]]:
    """Each line of the newest, which comes first. It reads only as far back as it must."""
    texts = ((text.removesuffix("\n").split("\n") if text else [], r) for text, r in revisions)
    if (newest := next(texts, None)) is None:
        return []
    newer, revision = newest
    origins = [revision] * len(newer)
    traced = {n: n for n in range(len(newer))}  # a line's number in `newer` → in the newest
    for older, revision in texts:
        traced = {old: traced[new] for old, new in _kept_lines(older, newer) if new in traced}
        if not traced:
            break
        for number in traced.values():
            origins[number] = revision
        newer = older
    return list(zip(newest[0], origins, strict=True))


def _kept_lines(old: list[str], new: list[str]) -> Iterator[tuple[int, int]]:
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    yield from ((n, n) for n in range(head))
    yield from ((len(old) - n, len(new) - n) for n in range(1, tail + 1))
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    matcher = SequenceMatcher(None, old, new, max(len(old), len(new)) > MOST_LINES_MATCHED_EXACTLY)
    for a, b, size in matcher.get_matching_blocks():
        yield from ((head + a + n, head + b + n) for n in range(size))


def _common_start(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))

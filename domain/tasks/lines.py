"""Which lines two texts have in common, and which revision brought in each.

difflib takes quadratic time over a long text with many changes. So such a text is first cut at the
lines that occur once in each version, as in a patience diff.
"""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from difflib import Match, SequenceMatcher
from itertools import takewhile
from typing import TypeVar

R = TypeVar("R")

MOST_LINES_MATCHED_EXACTLY = 2000

MOST_LINES_UNCUT = 200


def kept_lines(old: list[str], new: list[str], exact_up_to: int) -> Iterator[tuple[int, int]]:
    """Their numbers in each, in order. In a stretch of more than `exact_up_to` lines with no place
    to cut it, frequent lines are passed over, since they too would take quadratic time.
    """
    cuts = _unique_in_order(old, new) if max(len(old), len(new)) > MOST_LINES_UNCUT else []
    a = b = 0
    for next_a, next_b in [*cuts, (len(old), len(new))]:
        if next_a > a and next_b > b:
            between = _matched(old[a:next_a], new[b:next_b], exact_up_to)
            yield from ((a + m, b + n) for m, n in between)
        if next_a < len(old):
            yield next_a, next_b
        a, b = next_a + 1, next_b + 1


class LineMatcher(SequenceMatcher[str]):
    """Groups `kept_lines` into the hunks of a diff."""

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__()
        self._old, self._new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[list[int]] = []
        for a, b in kept_lines(self._old, self._new, MOST_LINES_UNCUT):
            if blocks and a - blocks[-1][0] == b - blocks[-1][1] == blocks[-1][2]:
                blocks[-1][2] += 1
            else:
                blocks.append([a, b, 1])
        return [*map(Match._make, blocks), Match(len(self._old), len(self._new), 0)]


def _matched(old: list[str], new: list[str], exact_up_to: int) -> Iterator[tuple[int, int]]:
    head = _common_start(old, new)
    tail = _common_start(old[head:][::-1], new[head:][::-1])
    yield from ((n, n) for n in range(head))
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    if not set(was).isdisjoint(now):
        matcher = SequenceMatcher(None, was, now, max(len(was), len(now)) > exact_up_to)
        for a, b, size in matcher.get_matching_blocks():
            yield from ((head + a + n, head + b + n) for n in range(size))
    yield from ((len(old) - n, len(new) - n) for n in range(tail, 0, -1))


def _common_start(old: list[str], new: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, old, new)))


def _unique_in_order(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Of the lines that each has once, the most that both have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: b for b, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    pairs = [(a, places[line]) for a, line in enumerate(old) if line in places]
    least_ends: list[int] = []  # of a rising run of each length
    lengths = []
    for _, b in pairs:
        lengths.append(length := bisect(least_ends, b))
        least_ends[length : length + 1] = [b]
    longest: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(least_ends) - len(longest) - 1:
            longest.append(pair)
    return longest[::-1]


def blame(revisions: Iterable[tuple[str, R]]) -> list[tuple[str, R]]:
    """The revision that brought in each line of the newest text. Revisions come newest first."""
    texts = ((text.removesuffix("\n").split("\n") if text else [], r) for text, r in revisions)
    if (newest := next(texts, None)) is None:
        return []
    newer, revision = newest
    origins = [revision] * len(newer)
    traced = {n: n for n in range(len(newer))}  # a line's number in `newer` → in the newest
    for older, revision in texts:
        kept = kept_lines(older, newer, MOST_LINES_MATCHED_EXACTLY)
        traced = {old: traced[new] for old, new in kept if new in traced}
        if not traced:
            break
        for number in traced.values():
            origins[number] = revision
        newer = older
    return list(zip(newest[0], origins, strict=True))

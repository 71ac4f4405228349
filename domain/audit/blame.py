"""Which revision of a text brought in each of its lines."""

from collections.abc import Iterable
from typing import TypeVar

from domain.tasks.lines import kept_lines

R = TypeVar("R")

MOST_LINES_MATCHED_EXACTLY = 2000


def blame(revisions: Iterable[tuple[str, R]]) -> list[tuple[str, R]]:
    """Each line of the newest, which comes first. It reads only as far back as it must."""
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

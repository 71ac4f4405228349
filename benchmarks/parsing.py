"""Input that is made to be slow. Tests count calls, which misses time spent inside a regex."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from timeit import timeit

from benchmarks.figures import Figure
from domain.kernel.errors import Invalid
from domain.parameters.code import render
from domain.parameters.mistakes import code_problems
from tests.domain.parameters.support import MOMENT, REPEATED

SMALL, LARGE = 16_000, 256_000


def figures() -> Iterator[Figure]:
    for language in ("shell", "python"):
        cost = partial(_seconds, language)
        growth = max(cost(piece, LARGE) / cost(piece, SMALL) for piece in REPEATED)
        yield Figure(f"16 times the awkward {language} code, at worst", growth, "× time", 48)


def _seconds(language: str, piece: str, size: int) -> float:
    code = "${v} " + piece * (size // len(piece))

    def check_and_render() -> None:
        code_problems(code, language, [])
        with suppress(Invalid):
            render(code, language, {"v": "1", "w": "`a`"}, ["v", "w"], MOMENT)

    return min(timeit(check_and_render, number=1) for _ in range(3))

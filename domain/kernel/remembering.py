"""A cache for what is derived from a frozen value that costs more to compare than to derive."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_REMEMBERED = 128


def remembered(derive: Callable[[T], R]) -> Callable[[T], R]:
    """By the value's identity. Callers share the result, so none may change it."""
    known: dict[int, tuple[T, R]] = {}  # holding a value keeps its id from being used again

    @wraps(derive)
    def recall(value: T) -> R:
        if (found := known.get(id(value))) is None:
            if len(known) >= MOST_REMEMBERED:
                known.clear()
            found = known[id(value)] = (value, derive(value))
        return found[1]

    return recall

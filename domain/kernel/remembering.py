"""A cache for what is derived from a frozen value that costs more to compare than to derive."""

import sys
from collections.abc import Callable
from functools import wraps
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_REMEMBERED = 128

_CLEARINGS: list[Callable[[], None]] = []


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

    _CLEARINGS.append(known.clear)
    return recall


def forgettable(cache: dict[T, R]) -> dict[T, R]:
    """For a cache that its user fills."""
    _CLEARINGS.append(cache.clear)
    return cache


def forget_all() -> None:
    """After an erasure: these, and the rules' caches of parsed code and parameters."""
    for clear in _CLEARINGS:
        clear()
    for name, module in list(sys.modules.items()):
        for each in list(vars(module).values()) if name.startswith("domain.") else ():
            if hasattr(each, "cache_clear") and each.cache_parameters()["maxsize"]:
                each.cache_clear()

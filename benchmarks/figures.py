from collections.abc import Callable, Iterable
from statistics import median, quantiles
from typing import NamedTuple

REPEATS = 5


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    target: float | None = None

    @property
    def is_met(self) -> bool:
        """A rate should reach its target. Anything else should stay within it."""
        if self.target is None:
            return True
        return self.value >= self.target if self.unit.endswith("/s") else self.value <= self.target

    def __str__(self) -> str:
        target = "" if self.target is None else f"target {self.target:,g}"
        verdict = "" if self.is_met else "MISSED"
        return f"{self.name:58} {shown(self.value):>8} {self.unit:9} {target:15} {verdict}".rstrip()


def shown(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def page_figure(name: str, times_ms: Iterable[float]) -> Figure:
    return Figure(f"{name}, 95th percentile", quantiles(times_ms, n=20)[-1], "ms", 20)


def median_of(measure: Callable[[], float], repeats: int = REPEATS) -> float:
    """After one round that warms the caches."""
    measure()
    return median(measure() for _ in range(repeats))

"""Where a graph's boxes and arrows go, from left to right. fast-sugiyama does the layering."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from fast_sugiyama import from_edges

MOST_DRAWN = 1000
# Beyond so many arrows, they run straight and crossings get less care: that keeps it quick.
MOST_ROUTED = 200

WIDTH, HEIGHT = 184, 48
COLUMN, ROW = 240, 68

Point = tuple[float, float]
Pair = tuple[int, int]


class Drawing(NamedTuple):
    boxes: list[tuple[dict[str, Any], Point]]
    arrows: list[tuple[str, str, str]]
    """The upstream, the downstream, and an SVG path."""
    width: float
    height: float


def laid_out(nodes: Sequence[dict[str, Any]], edges: Iterable[dict[str, Any]]) -> Drawing | None:
    """None if there is too much to draw."""
    names = sorted({node["task"] for node in nodes})
    number = {name: n for n, name in enumerate(names)}
    ends = ((number.get(edge["upstream"]), number.get(edge["downstream"])) for edge in edges)
    pairs = sorted({(a, b) for a, b in ends if a is not None and b is not None and a != b})
    if len(names) > MOST_DRAWN or len(pairs) > 4 * MOST_DRAWN:
        return None
    places, bends = _places(len(names), tuple(pairs))
    points = [*places.values(), *(point for route in bends.values() for point in route)]
    return Drawing(
        sorted(((node, places[number[node["task"]]]) for node in nodes), key=lambda box: box[1]),
        [
            (names[a], names[b], _path([places[a], *bends.get((a, b), ()), places[b]]))
            for a, b in pairs
        ],
        max((x for x, _ in points), default=0) + WIDTH,
        max((y for _, y in points), default=0) + HEIGHT,
    )


@lru_cache(64)
def _places(
    count: int, pairs: tuple[Pair, ...]
) -> tuple[dict[int, Point], dict[Pair, list[Point]]]:
    # The library numbers its own bends after the nodes that it was given, so leave it no gaps.
    linked = sorted({end for pair in pairs for end in pair})
    index = {node: n for n, node in enumerate(linked)}
    is_small = len(pairs) <= MOST_ROUTED
    components: Any = pairs and from_edges(
        [(index[a], index[b]) for a, b in pairs],
        vertex_spacing=ROW,
        dummy_vertices=is_small,
        transpose=is_small,
        ranking_type="minimize" if is_small else "up",
        check_layout=False,
    )
    places: dict[int, Point] = {}
    bends: dict[Pair, list[Point]] = {}
    top = 0.0
    for positions, _, _, steps in components:
        first, least = max(y for _, (_, y) in positions), min(x for _, (x, _) in positions)
        at = {
            n: (round((first - y) / ROW * COLUMN), round(top + x - least))
            for n, (x, y) in positions
        }
        if not is_small:
            at = _closed_up(at, top)
        places |= {linked[n]: point for n, point in at.items() if n < len(linked)}
        onward = dict(steps or ())
        for start, step in steps or ():
            route = []
            while start < len(linked) <= step:
                route.append(at[step])
                step = onward[step]
            if route:
                bends[linked[start], linked[step]] = route
        top = max(y for _, y in at.values()) + ROW
    alone = [node for node in range(count) if node not in places]
    across = max(3, round((len(alone) / 2) ** 0.5))
    places |= {node: (n % across * COLUMN, top + n // across * ROW) for n, node in enumerate(alone)}
    return places, bends


def _closed_up(places: dict[int, Point], top: float) -> dict[int, Point]:
    """Each column in the same order but with no gaps, so that a large graph fits a screen."""
    columns: dict[float, list[int]] = {}
    for node in sorted(places, key=places.__getitem__):
        columns.setdefault(places[node][0], []).append(node)
    tallest = max(map(len, columns.values()))
    return {
        node: (x, top + (row + (tallest - len(column)) / 2) * ROW)
        for x, column in columns.items()
        for row, node in enumerate(column)
    }


def _path(boxes: Sequence[Point]) -> str:
    """Out of the first box's right side, level through each bend, into the last one's left."""
    parts = []
    for (x1, y1), (x2, y2) in pairwise((x, y + HEIGHT / 2) for x, y in boxes):
        middle = (x1 + WIDTH + x2) / 2
        parts.append(f"{x1 + WIDTH:g} {y1:g}C{middle:g} {y1:g} {middle:g} {y2:g} {x2:g} {y2:g}")
    return "M" + "L".join(parts)

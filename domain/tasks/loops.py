"""Which circles of dependencies would wait for ever."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

Reach = Literal["same", "previous", "range"]
Graph = Mapping[str, Sequence[tuple[str, Reach]]]  # node → its upstreams


class Loop(NamedTuple):
    nodes: list[str]
    """A way round, from a node back to it. For `periods`, all that lie on loops together."""
    flaw: Literal["no_previous", "range", "periods"]


def forbidden_loops(graph: Graph, in_step: Callable[[Sequence[str]], bool]) -> Iterator[Loop]:
    """A loop is sound only if each way round steps back a period, and that step is unambiguous.

    `in_step` says whether nodes have the same periods. Loops that share a node are reported once.
    """
    for knot in knots(graph):
        inside = set(knot)
        edges = {node: [edge for edge in graph[node] if edge[0] in inside] for node in knot}
        forward = {node: [e for e in edges[node] if e[1] != "previous"] for node in knot}
        if ranged := [(node, up) for node in knot for up, reach in edges[node] if reach == "range"]:
            node, up = ranged[0]
            yield Loop([node, *([up] if up == node else _path(edges, up, node))], "range")
        elif stuck := next(knots(forward), None):
            yield Loop(_path(forward, stuck[0], stuck[0]), "no_previous")
        elif not in_step(knot):
            yield Loop(knot, "periods")


def _path(graph: Graph, start: str, end: str) -> list[str]:
    """A shortest one of at least one edge, where one is known to exist."""
    came_from: dict[str, str] = {}
    reached = [start]
    for node in reached:
        for up, _ in graph.get(node, ()):
            if up not in came_from:
                came_from[up] = node
                reached.append(up)
    path = [end, came_from[end]]
    while path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]


def knots(graph: Graph) -> Iterator[list[str]]:
    """The strongly connected components that hold a loop, by Kosaraju's two passes."""
    upstreams = {node: [up for up, _ in edges] for node, edges in graph.items()}
    downstreams: dict[str, list[str]] = defaultdict(list)
    for node, ups in upstreams.items():
        for up in ups:
            downstreams[up].append(node)
    finished = list(_postorder(upstreams, graph, set()))
    seen: set[str] = set()
    for node in reversed(finished):
        knot = list(_postorder(downstreams, [node], seen))
        if len(knot) > 1 or (knot and node in downstreams[node]):
            yield knot


def _postorder(
    edges: Mapping[str, Sequence[str]], roots: Iterable[str], seen: set[str]
) -> Iterator[str]:
    """Depth first without recursion, since chains run to thousands of tasks."""
    stack: list[tuple[str | None, Iterator[str]]] = [(None, iter(roots))]
    while stack:
        node, rest = stack[-1]
        if (following := next((n for n in rest if n not in seen), None)) is not None:
            seen.add(following)
            stack.append((following, iter(edges.get(following, ()))))
        else:
            stack.pop()
            if node is not None:
                yield node

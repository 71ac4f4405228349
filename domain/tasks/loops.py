"""Which circles of dependencies would wait for ever."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Literal, NamedTuple

Reach = Literal["same", "previous", "range"]
Graph = Mapping[str, Sequence[tuple[str, Reach]]]  # node → its upstreams


class Loop(NamedTuple):
    nodes: list[str]
    flaw: Literal["no_previous", "range", "periods"]


def forbidden_loops(graph: Graph, same_periods: Callable[[Sequence[str]], bool]) -> Iterator[Loop]:
    """A loop is sound only if each way round steps back a period, and that step is unambiguous."""
    forward = {n: [up for up, reach in edges if reach != "previous"] for n, edges in graph.items()}
    try:
        TopologicalSorter(forward).prepare()
    except CycleError as error:
        circle: list[str] = error.args[1][::-1]
        ranged = any((b, "range") in graph[a] for a, b in pairwise(circle))
        yield Loop(circle, "range" if ranged else "no_previous")
        return
    if any(reach == "previous" for edges in graph.values() for _, reach in edges):
        for nodes in _knots(graph):
            inside = set(nodes)
            reaches = {reach for n in nodes for up, reach in graph.get(n, ()) if up in inside}
            if "range" in reaches:
                yield Loop(nodes, "range")
            elif reaches and not same_periods(nodes):
                yield Loop(nodes, "periods")


def _knots(graph: Graph) -> Iterator[list[str]]:
    """The strongly connected components, by Kosaraju's two passes."""
    upstreams = {node: [up for up, _ in edges] for node, edges in graph.items()}
    downstreams: dict[str, list[str]] = defaultdict(list)
    for node, ups in upstreams.items():
        for up in ups:
            downstreams[up].append(node)
    finished = list(_postorder(upstreams, graph, set()))
    seen: set[str] = set()
    for node in reversed(finished):
        if knot := list(_postorder(downstreams, [node], seen)):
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

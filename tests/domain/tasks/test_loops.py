"""The loop rule, against a reference that lists every simple loop."""

from itertools import pairwise, product

from hypothesis import given, settings
from hypothesis import strategies as st

from domain.tasks.loops import forbidden_loops

NODES = "abcde"
REACHES = ["same", "previous", "previous", "previous", "range"]

graphs = st.fixed_dictionaries(
    {
        node: st.lists(st.tuples(st.sampled_from(NODES), st.sampled_from(REACHES)), max_size=3)
        for node in NODES
    }
)
periods = st.fixed_dictionaries({node: st.sampled_from("dddh") for node in NODES})


def every_loop(graph):
    """Each as its nodes and the reaches of its edges."""

    def extend(path, reaches):
        for up, reach in graph[path[-1]]:
            if up == path[0]:
                yield path, [*reaches, reach]
            elif up not in path:
                yield from extend([*path, up], [*reaches, reach])

    return [loop for node in graph for loop in extend([node], [])]


def check(graph, period=None):
    return list(
        forbidden_loops(graph, lambda nodes: len({(period or {}).get(n) for n in nodes}) < 2)
    )


@settings(max_examples=250)
@given(graphs, periods)
def test_exactly_the_unsound_loops_are_reported(graph, period):
    loops = every_loop(graph)
    unsound = [
        set(nodes)
        for nodes, reaches in loops
        if "previous" not in reaches or "range" in reaches or len({period[n] for n in nodes}) > 1
    ]
    tangled = {node: {node} for node in NODES}
    for _, (nodes, _) in product(NODES, loops):
        together = set().union(*(tangled[node] for node in nodes))
        tangled |= dict.fromkeys(together, together)

    found = check(graph, period)

    assert sorted(min(tangled[loop.nodes[0]]) for loop in found) == sorted(
        {min(tangled[min(nodes)]) for nodes in unsound}
    )
    for nodes, flaw in found:
        if flaw == "periods":
            assert len({period[node] for node in nodes}) > 1
            continue
        steps = [{reach for up, reach in graph[a] if up == b} for a, b in pairwise(nodes)]
        assert nodes[0] == nodes[-1]
        assert all(steps)
        if flaw == "range":
            assert any("range" in step for step in steps)
        else:
            assert all("same" in step for step in steps)


def test_a_task_may_wait_for_its_own_previous_period_only():
    assert check({"a": [("a", "previous")]}) == []
    assert check({"a": [("a", "same")]}) == [(["a", "a"], "no_previous")]
    assert check({"a": [("a", "range")]}) == [(["a", "a"], "range")]


def test_a_loop_of_thousands_needs_no_recursion():
    ring = {str(n): [(str((n + 1) % 5000), "same")] for n in range(5000)}

    [loop] = check(ring)

    assert len(loop.nodes) == 5001
    assert check(ring | {"4999": [("0", "previous")]}) == []

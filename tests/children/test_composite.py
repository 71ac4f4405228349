import pytest

from domain.kernel.errors import Conflict, Invalid
from tests.support.client import shell


def composite(tasks, **settings):
    return {"type": "composite", "tasks": tasks, **settings}


CHAIN = {"c": shell(after="b"), "b": shell(after="a"), "a": shell()}


def test_subtasks_run_in_order_between_the_edges_of_the_whole(family):
    family.run({"a": shell(), "t": composite(CHAIN, after="a"), "z": shell(after="t")})
    assert family.ran() == ["a", "t/a", "t/b", "t/c", "z"]
    family.operate("rerun", "t/b", downstream=True)
    assert family.ran() == ["t/b", "t/c", "z"]
    assert family.run_state() == "succeeded"


def test_a_failure_skips_what_follows_and_a_retry_goes_on_from_there(family):
    tasks = CHAIN | {"tidy": shell(after={"task": "c", "if_failed": "pass"})}
    family.run({"t": composite(tasks, retries=1)})
    assert family.ran("t/b") == ["t/a", "t/b", "t/tidy"]
    family.tend()
    assert family.ran("t/b") == ["t/b"]
    assert (family["t"].state, family["t/c"].state) == ("failed", "skipped")
    family.operate("mark_succeeded", "t/b")
    assert family.ran() == ["t/c"]
    assert family.run_state() == "succeeded"


def test_values_go_down_and_named_outputs_come_up(family, world):
    tasks = {
        "a": shell(params={"n": "own"}),
        "b": shell(after="a", inputs={"rows": "a.rows"}),
    }
    whole = composite(
        tasks, after="up", inputs={"n": "up.n"}, params={"p": "private"}, outputs={"all": "b.sum"}
    )
    family.run({"up": shell(), "t": whole, "z": shell(after="t", inputs={"all": "t.all"})})
    world.finish(family.start()["up"], outputs={"n": "$(1)"})
    a = family.start()["t/a"]
    assert (a.params["n"], a.params["p"], a.outside) == ("own", "private", set())
    world.finish(a, outputs={"rows": "2"})
    b = family.start()["t/b"]
    assert (b.params["n"], b.params["rows"], b.outside) == ("$(1)", "2", {"n", "rows"})
    world.finish(b, outputs={"sum": "3"})
    z = family.start()["z"]
    assert z.params["all"] == "3" and "p" not in z.params


def test_a_composite_for_each_key_finishes_one_before_the_next(family, world):
    inner = composite({"x": shell(), "y": shell(after="x")})
    family.run({"t": composite({"in": inner}, for_each={"keys": ["eu", "us"], "concurrency": 1})})
    first = family.start()
    assert {name: each.params["key"] for name, each in first.items()} == {"t[eu]/in/x": "eu"}
    world.finish(first["t[eu]/in/x"])
    assert family.ran("t[us]/in/x") == ["t[eu]/in/y", "t[us]/in/x"]
    family.operate("rerun", "t[us]/in/x")
    assert family.ran() == ["t[us]/in/x", "t[us]/in/y"]
    assert set(family.states().values()) == {"succeeded"}


def test_successes_are_repeated_at_every_depth_once_an_upstream_has_run_again(family):
    family.run({"up": shell(), "t": composite({"in": composite(CHAIN)}, after="up")})
    family.ran("t/in/b")
    family.operate("rerun", "t")
    assert family.ran("t/in/b") == ["t/in/b"]
    family.operate("rerun", "up", downstream=True)
    assert family.ran() == ["up", "t/in/a", "t/in/b", "t/in/c"]


def test_a_rerun_as_latest_takes_the_new_subtasks(family, world):
    family.run({"t": composite(CHAIN)})
    family.ran("t/b")
    world.apply("w", {"t": composite({"a": shell(), "n": shell(), "c": shell("new", after="n")})})
    for name, cause in (("t/b", "has no subtask b"), ("t/c", "needs the new subtask n")):
        with pytest.raises(Conflict, match=cause):
            family.operate("rerun", name, version="latest")
    family.operate("rerun", "t", version="latest")
    assert family.ran() == ["t/n", "t/c"]
    assert (family["t/c"].version, family.run_state()) == ("v2", "succeeded")


def test_submit_names_the_place_of_every_problem(world):
    tasks = {
        "a": shell(after="b"),
        "b": shell(after=["a", "outsider"], schedule={"cycle": "day"}),
        "c": {"type": "python", "inputs": {"n": "a.n"}, "secrets": "nope"},
        "d": composite({"e": {}, "f": shell(for_each={"resource": "keys.txt"})}, for_each=["k"]),
        "g": shell(tasks={"h": shell()}, for_each={"param": "ids", "as": "bizdate"}),
    }
    with pytest.raises(Invalid) as refused:
        world.apply("w", {"t": composite(tasks, outputs={"n": "x.n"}), "u": composite({})})
    found = {(p.task, ".".join(map(str, p.field))): p.message for p in refused.value.problems}
    expected = {
        "tasks.a.after": "form a loop: a → b → a",
        "tasks.b.after.1": "no subtask 'outsider'",
        "tasks.b.schedule": "Give it to the composite",
        "tasks.c.code": "It has no code",
        "tasks.c.inputs.n": "list that subtask in `after`",
        "tasks.c.secrets": "no secret 'nope'",
        "tasks.d.for_each": "cannot nest",
        "tasks.d.tasks.e.type": "which type",
        "tasks.d.tasks.f.for_each.resource": "not one of this task's resources",
        "tasks.g.tasks": "Only a composite",
        "tasks.g.for_each.param": "no input or parameter 'ids'",
        "tasks.g.for_each.as": "names a built-in",
        "outputs.n": "no subtask 'x'",
    }
    assert "at least one subtask" in found.pop(("w.u", "tasks"))
    assert {place for _, place in found} == expected.keys()
    assert all(expected[place] in message for (_, place), message in found.items())

"""`as_of` answers what the API answered at the time."""

import random

import pytest

from tests.support.cli import Cli
from tests.support.client import shell

TASKS = ("w.a", "w.b", "w.c")
READS = [
    *((f"tasks/{task}", {"view": view}) for task in TASKS for view in ("draft", "production")),
    ("tasks/w.a/blame", {}),
    ("tasks/w.a/graph", {}),
    ("tasks/w.b/graph", {"view": "draft"}),
    ("workflows/w/graph", {}),
    ("workflows/w", {}),
    ("members", {}),
    ("production", {}),
]


def answers(api, reads, **query):
    responses = (api.send("GET", path, **options, **query) for path, options in reads)
    return [each.json() if each.status_code == 200 else each.status_code for each in responses]


def random_command(chance, user):
    task, other = chance.sample(TASKS, 2)
    code = f"echo same\necho {chance.random()}"
    return chance.choice(
        [
            ("PUT", f"tasks/{task}", shell(code)),
            ("PUT", f"tasks/{task}", shell(code, after=[other])),
            *(("POST", f"tasks/{task}/{verb}", None) for verb in ("submit", "freeze", "lock")),
            ("POST", "workflows/w/submit", None),
            ("POST", f"tasks/{task}/offline", {"force": True}),
            ("POST", f"tasks/{task}/rollback", {"version": "s1"}),
            ("POST", f"tasks/{task}/move", {"to": other}),
            ("DELETE", f"tasks/{task}", {"force": True}),
            ("PUT", f"members/{user}", {"roles": [chance.choice(["developer", "auditor"])]}),
        ]
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
def test_random_histories(api, seed):
    chance, user = random.Random(seed), api.new_user("auditor").name
    position = api.apply("w", {"a": shell(), "b": shell(after=["a"])})["position"]
    seen = {position: answers(api, READS)}
    while len(seen) < 12:
        done = api.send(*random_command(chance, user), headers={"If-Match": "*"})
        if done.status_code == 200 and done.json()["changed"]:
            seen[done.json()["position"]] = answers(api, READS)
    times = {entry["position"]: entry["time"] for entry in api.items("history")}

    for position, then in seen.items():
        assert answers(api, READS, as_of=chance.choice([position, times[position]])) == then


def test_an_instance_at_each_of_its_positions(api):
    api.apply("w", {"a": shell()})
    api.run("w")
    path = f"instances/{api.instance('w.a')['id']}"
    steps = api.items(f"{path}/timeline")

    assert [api.get(path, as_of=s["position"])["state"] for s in steps] == [
        s["state"] for s in steps
    ]
    api.get(path, as_of=steps[0]["position"] - 1, expect=404)


def test_the_difference_between_two_moments(api):
    first = api.apply("w", {name: shell("echo 1") for name in "abcd"})["position"]
    api.apply("w", {"a": shell("echo 2", retries=1), "e": shell()})
    api.post("tasks/w.b/offline")
    api.save("w.c", shell("echo only a draft"))
    api.post("tasks/w.d/freeze")
    last = api.post("tasks/w.d/unfreeze")["position"]

    def tasks(**moments):
        return {
            c["name"]: c for c in api.items("difference", limit=1, **moments) if c["kind"] == "task"
        }

    found = tasks(**{"from": first})
    assert {name: c["change"] for name, c in found.items()} == {
        "w.a": "changed",
        "w.b": "removed",
        "w.e": "added",
    }
    assert found["w.a"]["properties"] == {"retries": {"before": None, "after": 1}}
    assert tasks(**{"from": last, "to": first})["w.b"]["change"] == "added"
    assert "-echo 1\n+echo 2" in Cli(api)("audit", "difference", "--from", first).out
    assert [p["name"] for p in api.items("production", kind="task", limit=1)] == [
        "w.a",
        "w.c",
        "w.d",
        "w.e",
    ]
    assert "w.b" in Cli(api)("audit", "production", "--as-of", first).out


def test_the_past_of_a_project_is_hidden_from_one_who_has_left_it(api):
    other, ana = api.new_project(), api.new_user("auditor")
    api.apply("w", {"a": shell()})
    other.put(f"members/{ana.name}", {"roles": ["auditor"]})
    then = other.apply("x", {"b": shell(after=[f"{api.project}:w.a"])})["position"]
    other.post("tasks/x.b/offline")
    assert len(ana.get("tasks/w.a/graph", as_of=then)["nodes"]) == 2

    other.delete(f"members/{ana.name}")

    assert len(ana.get("tasks/w.a/graph", as_of=then)["nodes"]) == 1


def test_a_graph_with_triggers_and_pinned_files(api):
    api.put("triggers/orders", {"cycle": "day"})
    api.put("resources/rates.csv", b"1")
    tasks = {"a": shell(listens=["orders"], resources=["rates.csv@v1"]), "b": shell(after=["a"])}
    then = api.apply("w", tasks, schedule={"cycle": "once", "at": "2099-01-01"})["position"]
    reads = [("workflows/w/graph", {"view": view}) for view in ("draft", "production")]
    seen = answers(api, reads)
    api.apply("w", {"a": shell(), "b": shell()}, schedule={"cycle": "once", "at": "2099-01-01"})

    assert seen[0]["triggers"]
    assert answers(api, reads, as_of=then) == seen != answers(api, reads)

"""A `workflow` task runs another workflow, and ends as that run does."""

from datetime import timedelta

import pytest

from commands.instances import operating
from commands.runs import backfills, starting
from tests.support.client import shell
from tests.support.clock import eventually

VIRTUAL = {"type": "virtual"}
REGION = {"region": {"choices": ["eu", "us"], "required": True}}


def call(name, values=None, **keys):
    return {"type": "workflow", "run": name, "with": values or {}, **keys}


def start(world, inner, **keys):
    world.apply("inner", inner)
    world.apply("w", {"call": call("inner", **keys)})
    return world.do(starting.run, "default", ("workflow", "w"), "manual", None, {})


def state(world, task):
    return world.instances(task)[-1]["state"]


@pytest.mark.parametrize(
    ("verb", "kind"), [("run", "manual"), ("test", "test"), ("debug", "debug")]
)
def test_each_key_runs_it_with_its_own_values_for_the_same_time(api, verb, kind):
    api.apply("inner", {"a": VIRTUAL}, params=REGION | {"note": ""})
    values = {"region": "${key}", "note": "${yyyyMMdd} ${said}"}
    api.apply(
        "w", {"call": call("inner", values, for_each=["eu", "us", "uk"])}, params={"said": ""}
    )

    asked = {"at": "2027-01-01", "params": {"said": "${bizdate}"}}
    outer = api.finished(api.post(f"workflows/w/{verb}", asked)["id"])

    keys = {
        each["key"]: each for each in api.items("instances", parent=api.instance("w.call")["id"])
    }
    assert "with.region: 'uk' is not one of its choices" in keys.pop("uk")["message"]
    for key, instance in keys.items():
        run = api.get(f"runs/{instance['outputs']['run']}")
        assert run["params"] == {"region": key, "note": "20270101 ${bizdate}"}
        assert (run["kind"], run["state"], run["called_by"]) == (kind, "succeeded", instance["id"])
        assert run["scheduled_at"] == outer["scheduled_at"]
        assert api.get(f"instances/{instance['id']}/provenance")["called_run"] == run["id"]


@pytest.mark.parametrize("how", ["kill", "cancel", "timeout"])
def test_a_stop_is_passed_on_and_it_ends_after_the_clean_up(world, how):
    run = start(world, {"a": shell(), "tidy": shell(after="a", run_if="always")}, timeout="1h")
    [working] = world.start()
    if how == "kill":
        world.do(operating.kill, "default", [world.instances("w.call")[0]["id"]])
    elif how == "cancel":
        world.do(backfills.cancel, "default", run.id)
    world.go_to(world.clock.now + timedelta(hours=how == "timeout"))
    world.finish(working, "killed")
    [tidy] = world.start()
    assert state(world, "w.call") == "running"

    world.finish(tidy)

    assert state(world, "w.call") == ("failed" if how == "timeout" else "killed")


def test_a_retry_or_a_rerun_starts_a_new_run_and_mending_the_last_one_mends_the_task(world):
    start(world, {"a": shell()}, retries=1)
    world.run_all(lambda _: "error")
    world.go_to(world.clock.now)
    world.run_all(lambda _: "error")
    [caller] = world.instances("w.call")
    old, last = sorted(
        world.instances("inner.a"), key=lambda v: v["run"] == caller["outputs"]["run"]
    )
    assert (caller["state"], last["id"] in caller["message"]) == ("failed", True)

    for inner, expected in ((old, "failed"), (last, "succeeded")):
        world.do(operating.mark_succeeded, "default", [inner["id"]])
        assert (world.run_all(), state(world, "w.call")) == ([], expected)

    world.do(operating.rerun, "default", [caller["id"]])
    assert [each.task for each in world.run_all()] == ["inner.a"]
    assert (len(world.instances("inner.a")), state(world, "w.call")) == (3, "succeeded")


def test_explain_leads_into_the_run(api):
    api.apply("inner", {"a": VIRTUAL})
    api.apply("w", {"call": call("inner")})
    api.post("tasks/inner.a/freeze")
    api.post("workflows/w/run")
    caller = api.instance("w.call", "running")

    why = api.get(f"instances/{caller['id']}/explain")

    assert [link["task"] for link in why["chain"]] == ["w.call", "inner.a"]
    api.post(f"runs/{api.instance('inner.a')['run']}/cancel")
    eventually(lambda: api.instance("w.call")["state"] == "killed")


def test_submit_refuses_a_call_that_cannot_work(api):
    api.apply("inner", {"a": VIRTUAL}, params=REGION)
    api.apply("draft", {"a": VIRTUAL}, submit=False)
    for task, cause in [
        ({"type": "workflow"}, "Name the workflow"),
        (call("iner"), "Did you mean 'inner'?"),
        (call("draft"), "no task in production"),
        (call("inner"), "with.region: It is required"),
        (call("inner", {"region": "uk"}), "not one of its choices"),
        (call("inner", {"region": "${nothing}"}), "no parameter for"),
        (call("inner", {"region": "eu", "regoin": "eu"}), "Did you mean 'region'?"),
        (call("w"), "w → w"),
    ]:
        assert cause in api.apply("w", {"call": task}, expect=422)["detail"]


def test_whichever_submit_closes_a_loop_is_refused_and_a_called_workflow_stays(api):
    api.apply("c", {"t": VIRTUAL})
    api.apply("b", {"t": {"type": "composite", "tasks": {"s": call("c")}}})
    api.apply("a", {"t": call("b")})

    assert "c → a → b → c" in api.apply("c", {"t": call("a")}, expect=422)["detail"]
    api.post("workflows/c/rename", {"name": "d"}, expect=409)
    assert "is run by b.t" in api.post("workflows/c/offline", expect=409)["detail"]
    api.delete("tasks/c.t", expect=409)


def test_in_standard_mode_a_loop_of_submitted_versions_is_refused(api):
    api.patch("", {"mode": "standard"})
    api.apply("b", {"t": VIRTUAL})
    api.apply("a", {"t": call("b")})

    assert "b → a → b" in api.apply("b", {"t": call("a")}, expect=422)["detail"]
    assert "Release it first" in api.post("releases", {"workflow": "a"}, expect=422)["detail"]

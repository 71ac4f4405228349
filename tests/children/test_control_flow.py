"""`when` and `run_if`, case by case. `tests/scheduling/test_random_graphs.py` combines them."""

import json
import re
from datetime import timedelta
from pathlib import Path

import pytest

from commands.baselines.promising import set_baseline
from commands.instances import operating
from commands.projects.settings import create
from commands.runs import backfills, starting
from commands.triggers import defining, sending
from domain.baselines.baseline import BaselineDefinition
from domain.kernel.errors import Invalid
from domain.task_types.registry import type_named
from domain.triggers.messages import Sending
from domain.triggers.trigger import TriggerSet
from projections.alerts import late_instances
from projections.queries.forecasts import forecast
from tests.console.support import sign_in, stranger
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.scheduling import HOURLY, backfill, daily, instance_at, ran, states

BRANCH = {
    "count": shell(),
    "load": shell(after="count", inputs={"rows": "count.rows"}, when="rows > 0"),
    "report": shell(after="load"),
}
CLUSTER = {
    "up": shell(),
    "a": shell(after="up"),
    "b": shell(after="up"),
    "join": shell(after=["b", "a"]),
    "page": shell(after="join", run_if="failed"),
    "tidy": shell(after=["join", "up"], run_if="always", inputs={"id": "up.id", "n": "join.n"}),
}


def notes_of_rerun(family, name, **options):
    def rerun(work):
        operating.rerun(work, "default", [id], **options)
        return "\n".join(work.notes)

    id = family[name].id
    return family.world.do(rerun)


def test_a_false_condition_takes_no_slot_and_a_rerun_selects_again(family, world):
    family.run(BRANCH)
    world.finish(family.start()["count"], outputs={"rows": "0", "other": "1"})
    assert family.states() == {"count": "succeeded"} | dict.fromkeys(
        ["load", "report"], "not_selected"
    )
    assert family.run_state() == "succeeded"
    assert family["load"].unselected.params == {"rows": "0"}
    assert family.explain("report").cause.endswith("`rows > 0` was false. It had rows = '0'.")

    assert "will decide again: w.load" in notes_of_rerun(family, "count")
    world.finish(family.start()["count"], outputs={"rows": "5"})
    assert family.ran() == ["load", "report"]


def test_a_join_runs_on_one_branch_unless_the_other_is_behind_a_gate(family, monkeypatch):
    monkeypatch.setattr(type_named("python"), "gate", True)
    tasks = {
        "taken": shell(),
        "other": shell(when=False),
        "gate": {"type": "python", "code": "1", "when": False},
        "stage": shell(after="gate"),
        "join": shell(after=["taken", "other"]),
        "publish": shell(after=["taken", "stage"]),
        "tidy": shell(after="publish", run_if="always"),
    }
    family.run(tasks)
    assert sorted(family.ran()) == ["join", "taken", "tidy"]
    assert [link.task for link in family.explain("publish").chain] == [
        "w.publish",
        "w.stage",
        "w.gate",
    ]


def test_it_flows_into_another_project_and_names_nothing_of_this_one(world):
    world.do(create, "other")
    world.apply("up", BRANCH, project="other", schedule=daily("02:00"))
    tasks = {
        "next": shell(after="other:up.load", inputs={"n": "other:up.load.n"}),
        "page": shell(after="other:up.load", run_if="failed"),
    }
    world.apply("w", tasks, schedule=daily("02:00"))
    world.go_to("2027-01-04T02:00:00Z")
    world.finish(*world.start(), outputs={"rows": "0"})
    world.clock.advance(minutes=1)
    world.do(starting.run, "default", ("task", "w.next"), "manual", None, {})
    assert world.start() == []
    for when, why in (("04 02:00", "upstream"), ("04 02:01", "input")):
        unselected = instance_at(world, "w.next", when).unselected
        assert (unselected.why, unselected.follows) == (why, None)

    world.do(operating.rerun, "other", [world.instances("up.count")[0]["id"]])
    world.finish(*world.start(), outputs={"rows": "1"})
    world.finish(*world.start(), "error", message="The merger is off.")
    [page] = world.start()
    assert page.params["FLOWLEDGER_FAILED"] == "another project"
    assert "merger" not in str(page.params)


def test_it_is_done_for_a_baseline_and_is_not_late(world, clock):
    world.apply("w", BRANCH, schedule=daily("02:00"))
    promise = BaselineDefinition(tasks="w.report", by="06:00")
    baseline, start = world.do(set_baseline, "default", "morning", promise), clock.now
    world.go_to("2027-01-04T02:00:00Z")
    world.finish(*world.start(), outputs={"rows": "0"})
    world.go_to("2027-01-04T07:00:00Z")
    deadline = baseline.deadline_after(start)
    assert world.do(forecast, baseline, deadline, lambda _: {}).state == "safe"
    with world.ledger.datastore.get_connection() as connection:
        assert late_instances(connection, "default", start, deadline) == []


def test_a_condition_with_no_answer_fails_for_good(family, world):
    family.run(BRANCH | {"load": BRANCH["load"] | {"retries": 3}})
    world.finish(family.start()["count"], outputs={"rows": "1 or True"})
    assert family["load"].state == "failed"
    assert "rows is text" in family["load"].message


def test_marking_an_unselected_instance_releases_what_follows(family, world):
    family.run(BRANCH)
    world.finish(family.start()["count"], outputs={"rows": "0"})
    family.operate("mark_succeeded", "load")
    assert family.ran() == ["report"]


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        (shell(params={"rows": 1}, when="row > 0"), "Did you mean 'rows'"),
        (shell(when="__import__('os')"), "cannot hold"),
        (shell(when="token == 1", secrets="token"), "is a secret"),
        (shell(run_if="failed"), "no upstream that could fail"),
        (shell(for_each={"param": "p"}, params={"p": "a"}, when="key in p"), "parameter 'p'"),
        ({"type": "composite", "tasks": {"a": shell(when="key")}}, "parameter 'key'"),
    ],
)
def test_submit_refuses(family, task, cause):
    with pytest.raises(Invalid, match=cause):
        family.run({"t": task})


def test_handlers_wait_for_what_runs_behind_a_failed_join_and_are_told(family, world):
    family.run(CLUSTER)
    world.finish(family.start()["up"], outputs={"id": "c1"})
    started = family.start()
    world.finish(started["a"], "error", message="No disk.")
    assert family.start() == {}
    assert "w.b" in family.explain("tidy").cause

    world.finish(started["b"])
    started = family.start()
    told = started["tidy"].params
    assert started.keys() == {"page", "tidy"}
    assert (told["FLOWLEDGER_FAILED"], told["id"], told["n"]) == ("w.a", "c1", "")
    assert json.loads(told["FLOWLEDGER_FAILURES"]) == [
        {"task": "w.a", "instance": family["a"].id, "state": "failed", "message": "No disk."}
    ]
    assert "FLOWLEDGER_FAILURES" in started["tidy"].outside
    for each in started.values():
        world.finish(each)
    assert family.run_state() == "failed"


def test_a_failed_handler_can_be_debugged_alone(family, world):
    world.apply("w", CLUSTER)
    world.do(starting.debug, "default", ("task", "w.page"), None, {})
    assert family.ran() == ["page"]


def test_a_failure_that_is_retried_calls_no_handler(family, world):
    family.run({"a": shell(retries=1), "page": shell(after="a", run_if="failed")})
    world.finish(family.start()["a"], "error")
    family.tend()
    assert family.ran() == ["a"]
    assert family["page"].state == "not_selected"


def test_a_clean_up_outlives_a_cancel_and_waits_for_the_last_process(family, world):
    family.run(CLUSTER)
    world.finish(family.start()["up"])
    started = family.start()
    world.do(backfills.cancel, "default", family.run_id)
    world.finish(started["a"], "killed")
    assert family.start() == {}
    world.finish(started["b"], "killed")
    assert family.run_state() == "running"
    assert family.ran() == ["tidy"]
    assert family.run_state() == "killed"


@pytest.mark.parametrize("downstream", [False, True])
def test_a_rerun_says_that_a_clean_up_has_run_and_repeats_it(family, downstream):
    family.run(CLUSTER)
    family.ran()
    notes = notes_of_rerun(family, "a", downstream=downstream)
    assert "have run, and will run again afterwards: w.tidy" in notes
    assert family.ran() == ["a", *["join"] * downstream, "tidy"]


def test_a_clean_up_that_runs_during_a_rerun_runs_once_more(family, world):
    family.run({"a": shell(), "tidy": shell(after="a", run_if="always")})
    world.finish(family.start()["a"], "error")
    tidy = family.start()["tidy"]
    family.operate("rerun", "a")
    assert family.ran() == ["a"]
    world.finish(tidy)
    assert family.ran() == ["tidy"]
    assert family.run_state() == "succeeded"


def test_a_clean_up_that_may_not_be_rerun_is_named(family):
    family.run({"a": shell(), "tidy": shell(after="a", run_if="always", rerun="never")})
    family.ran()
    assert "cannot run again" in notes_of_rerun(family, "a")
    assert family.ran() == ["a"]


def test_freezing_what_waits_behind_a_failure_repeats_no_handler(family):
    family.run(CLUSTER)
    family.ran("a")
    family.operate("freeze", "join")
    family.operate("unfreeze", "join")
    assert family.ran() == []
    family.operate("mark_succeeded", "a")
    assert family.ran() == ["join", "tidy"]
    assert family.run_state() == "succeeded"


def composite(**settings):
    tasks = {"a": shell(), "b": shell(after="a"), "tidy": shell(after="b", run_if="always")}
    return {"t": {"type": "composite", "tasks": tasks, **settings}}


def test_a_composite_cleans_up_in_each_attempt(family):
    family.run(composite(retries=1))
    assert family.ran("t/a") == ["t/a", "t/tidy"]
    family.tend()
    assert family.ran() == ["t/a", "t/b", "t/tidy"]
    family.operate("rerun", "t/a")
    assert family.ran() == ["t/a", "t/tidy"]
    assert family.run_state() == "succeeded"


def test_a_composite_cleans_up_when_it_times_out(family, world):
    family.run(composite(timeout="1m"))
    a = family.start()["t/a"]
    family.tend(world.clock.now + timedelta(minutes=2))
    assert family.start() == {}
    world.finish(a, "killed")
    assert family.ran() == ["t/tidy"]
    assert family["t"].state == "failed"


def test_an_output_of_an_unselected_subtask_is_one_of_an_unselected_task(family):
    tasks = {"a": shell(), "b": shell(when=False)}
    whole = {"type": "composite", "tasks": tasks, "outputs": {"n": "b.n"}}
    reads = {"after": "t", "inputs": {"n": "t.n"}}
    family.run({"t": whole, "needs": shell(**reads), "spares": shell(**reads, params={"n": 0})})
    assert family.ran() == ["t/a", "spares"]
    assert family["needs"].state == "not_selected"


def test_keys_past_a_limit_are_selected_in_turn(family):
    keys = {"keys": list(range(300)), "concurrency": 1}
    family.run({"t": shell(for_each=keys, when="key % 149 == 1")})
    ran = family.ran()
    family.tend()
    assert ran + family.ran() == ["t[1]", "t[150]", "t[299]"]
    assert family.run_state() == "succeeded"


@pytest.mark.parametrize(
    ("own", "whole"),
    [
        ({"self_dependency": "ordered"}, {}),
        ({"after": {"task": "t", "window": "previous"}}, {}),
        ({}, {"self_dependency": True}),
    ],
)
def test_it_satisfies_the_next_period_and_does_not_flow_there(world, own, whole):
    task = shell(params={"hour": "${HH}"}, when="int(hour) % 2 == 0", **own)
    world.apply("w", {"t": task}, schedule=HOURLY, **whole)
    world.go_to(world.clock.now + timedelta(hours=4))
    assert len(ran(world)) == 2
    assert sorted(states(world, "w.t").values()) == ["not_selected"] * 2 + ["succeeded"] * 2


@pytest.mark.parametrize("mended_by", ["rerun", "backfill"])
def test_a_day_that_waited_behind_the_one_before_is_cleaned_up_when_it_does_run(world, mended_by):
    tasks = {
        "up": shell(self_dependency="ordered"),
        "use": shell(after="up"),
        "tidy": shell(after="use", run_if="always"),
    }
    world.apply("w", tasks, schedule=daily("02:00"))
    world.go_to(world.clock.now + timedelta(days=2))
    first, second = states(world, "w.up")
    ran(world, failing=[f"w.up {first}"])
    assert set(states(world, "w.tidy").values()) == {"succeeded"}

    failed = world.instances("w.up")[0]
    if mended_by == "rerun":
        world.do(operating.rerun, "default", [failed["id"]])
    else:
        backfill(world, *[failed["scheduled_at"][:10]] * 2, tasks=["w.up"])
    order = ran(world)
    for day in (first, second):
        assert [name for name in order if day in name] == [f"w.{name} {day}" for name in tasks]


def test_it_emits_nothing_and_what_follows_waits_for_no_trigger(world):
    world.do(defining.define, "default", TriggerSet(trigger="done", cycle="day"))
    tasks = {"a": shell(when=False, emits="done"), "b": shell(after="a", listens="done")}
    world.apply("w", tasks | {"c": shell(listens="done")}, schedule=daily("02:00"))
    world.go_to(world.clock.now + timedelta(days=1))
    found = {view["task"]: view["state"] for view in world.instances()}
    assert found == {"w.a": "not_selected", "w.b": "not_selected", "w.c": "waiting"}


def test_a_payload_decides(world):
    world.do(defining.define, "default", TriggerSet(trigger="file", cycle="day"))
    world.apply("w", {"t": shell(params={"full": False}, when="full")}, listens=["file"])
    for id, payload in enumerate([{}, {"full": False}, {"full": True}]):
        world.do(sending.send, "default", "file", Sending(id=str(id), payload=payload))
        world.clock.advance(minutes=1)
    assert [view["state"] for view in world.instances()] == ["not_selected"] * 2 + ["waiting"]


@pytest.mark.parametrize("names", ["abc", "cba"])
def test_a_backfill_that_is_cancelled_in_the_middle_of_a_tick_cleans_up(world, monkeypatch, names):
    monkeypatch.setattr(backfills, "SLICE", 4)
    up, use, tidy = names
    tasks = {up: shell(), use: shell(after=up), tidy: shell(after=use, run_if="always")}
    world.apply("w", dict(sorted(tasks.items())), schedule=daily("02:00"))
    run = backfill(world, "2026-01-01", "2026-01-09", workflow="w")
    world.do(backfills.cancel, "default", run.id)
    assert ran(world) == [f"w.{tidy} 01 02:00", f"w.{tidy} 02 02:00"]
    assert {view["state"] for view in world.instances()} == {"killed", "succeeded"}


def test_the_manuals_example_from_the_command_line_and_the_console(api, shared_server, tmp_path):
    cli, file = Cli(api), tmp_path / "close.yaml"
    manual = (Path(__file__).parents[2] / "docs/control-flow.md").read_text()
    file.write_text(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    cli("apply", file, "--submit")
    assert "2 not_selected" in cli("run", "close", "--wait").out
    ids = {each["task"][6:]: each["id"] for each in api.get("instances")["items"]}
    assert "It had rows = '0'" in cli("explain", ids["load"]).out
    origin = api.get(f"instances/{ids['load']}/provenance")
    assert (origin["state"], origin["params"]) == ("not_selected", {"rows": "0"})
    assert origin["interventions"] == []
    with stranger(shared_server.url) as browser:
        sign_in(browser, api)
        load = f"instances/{ids['load']}"
        for path in (load, f"{load}/provenance", f"runs/{origin['run']}", "instances"):
            page = browser.get(f"/p/{api.project}/{path}")
            assert 'is-not_selected">not selected<' in page.text, path

    preview = cli("instance", "rerun", ids["count"], "--dry-run")
    assert "will run again afterwards: close.tidy" in preview.out + preview.err
    assert api.get(f"instances/{ids['tidy']}")["state"] == "succeeded"


def test_a_clean_up_gets_what_a_stopped_task_wrote_whatever_the_failures_say(api):
    cli = Cli(api)
    up = 'echo id=c1 >> "$FLOWLEDGER_OUTPUT"; echo ready; sleep 60'
    tidy = 'eval "true"; echo "${id} of ${FLOWLEDGER_FAILED}"; printenv FLOWLEDGER_FAILURES'
    tasks = {
        "bad": shell(when="'$(x)' > 1"),
        "up": shell(up),
        "tidy": shell(tidy, after=["up", "bad"], run_if="always", inputs={"id": "up.id"}),
    }
    api.apply("w", tasks)
    run = cli.json("run", "w")["id"]
    ids = {each["task"][2:]: each["id"] for each in api.get("instances", run=run)["items"]}
    eventually(lambda: "ready" in cli("logs", ids["up"]).out)
    cli("runs", "cancel", run)
    assert api.get(f"runs/{run}", wait=30)["state"] == "killed"
    told, failures = cli("logs", ids["tidy"]).out.splitlines()
    assert told == "c1 of w.bad,w.up"
    assert "`'$(x)' > 1`" in json.loads(failures)[0]["message"]

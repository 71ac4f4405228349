"""Rerun, kill, mark, freeze and explain, over HTTP and with real processes."""

import secrets

import psutil
import pytest

from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually


def path(api, task, verb, state=None):
    return f"instances/{api.instance(task, state)['id']}/{verb}"


def attempts(api):
    return {each["task"]: each["attempts"] for each in api.items("instances")}


def test_a_rerun_must_choose_between_the_original_and_the_latest_version(api):
    api.apply("w", {"a": shell("echo one; false")})
    run = api.run("w")
    api.apply("w", {"a": shell("echo two", priority=3)})
    rerun = path(api, "w.a", "rerun")

    assert "original or latest" in api.post(rerun, expect=409)["detail"]
    assert "--version latest" in api.get(path(api, "w.a", "explain"))["command"]
    api.post(rerun, {"version": "original"})
    assert (api.finished(run["id"])["state"], api.log("w.a")) == ("failed", "one\n")
    assert api.post(rerun, {"version": "latest"})["priority"] == 3
    assert (api.finished(run["id"])["state"], api.log("w.a")) == ("succeeded", "two\n")
    made = api.get(path(api, "w.a", "timeline"))["attempts"]
    assert [each["version"] for each in made] == ["v1", "v1", "v2"]


@pytest.mark.parametrize("how", ["run", "debug"])
def test_a_rerun_with_its_downstream_after_a_preview_that_records_nothing(api, how):
    tasks = {"a": shell(), "b": shell(after=["a"]), "c": shell(after=["b"]), "d": shell()}
    api.apply("w", tasks, submit=how == "run", type="manual")
    operator = api.new_user("operator" if how == "run" else "developer")
    run = api.finished(operator.post(f"workflows/w/{how}")["id"])
    rerun, before = path(api, "w.a", "rerun"), api.events()

    plan = operator.post(rerun, {"downstream": True}, dry_run=True)["plan"]
    assert [item["name"] for item in plan if item["kind"] == "instance"] == ["w.a", "w.b", "w.c"]
    assert api.events() == before

    operator.post(rerun, {"downstream": True})
    assert api.finished(run["id"])["state"] == "succeeded"
    assert attempts(api) == {"w.a": 2, "w.b": 2, "w.c": 2, "w.d": 1}


@pytest.mark.parametrize("prelude", ["", "trap '' TERM; "])
def test_killed_means_that_no_process_is_left(api, prelude):
    seconds = f"300.{secrets.randbelow(10**9)}"

    def sleepers():
        return [
            p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]
        ]

    api.apply("w", {"a": shell(f"{prelude}sleep {seconds} & sleep {seconds} & wait", retries=3)})
    run = api.post("workflows/w/run")
    eventually(lambda: len(sleepers()) == 2)

    assert api.post(path(api, "w.a", "kill"), {"reason": "stuck"})["state"] == "running"

    assert api.finished(run["id"])["state"] == "killed"
    assert sleepers() == []
    killed = api.instance("w.a")
    assert (killed["attempts"], killed["message"]) == (1, "Killed by admin: 'stuck'.")


def test_marking_needs_a_reason_and_releases_the_downstream(api):
    api.apply("w", {"a": shell("false", rerun="never"), "b": shell(after=["a"])})
    run = api.run("w")

    assert "Mark it succeeded" in api.post(path(api, "w.a", "rerun"), expect=409)["detail"]
    assert "instance succeed" in api.get(path(api, "w.b", "explain"))["command"]
    api.post(path(api, "w.a", "succeed"), {"reason": " "}, expect=422)
    api.new_user("developer").post(path(api, "w.a", "succeed"), {"reason": "x"}, expect=403)
    marked = api.post(path(api, "w.a", "succeed"), {"reason": "loaded by hand"})

    assert marked["message"] == "Marked succeeded by admin: 'loaded by hand'."
    assert api.finished(run["id"])["counts"] == {"succeeded": 2}


def test_a_selection_is_all_or_nothing_unless_partial(api):
    api.apply("w", {"a": shell("false"), "b": shell(after=["a"]), "c": shell(after=["a"])})
    api.run("w")
    ids = {"instances": [each["id"] for each in api.items("instances")]}

    assert "w.a" in api.post("instances/freeze", ids, expect=409)["detail"]
    assert api.items("instances", state="frozen") == []
    api.new_project().post("instances/kill", ids, expect=404)

    frozen = api.post("instances/freeze", ids | {"partial": True})
    assert [each["state"] for each in frozen["items"]] == ["frozen", "frozen"]
    assert "w.a" in frozen["notes"][0]
    api.post("instances/unfreeze", ids)
    assert len(api.post("instances/kill", ids | {"partial": True})["items"]) == 2
    assert len(api.post("instances/rerun", ids)["items"]) == 3
    api.instance("w.a", "failed")
    marked = api.post("instances/succeed", ids | {"reason": "by hand"})
    assert {each["state"] for each in marked["items"]} == {"succeeded"}


def test_explain_names_the_root_cause_and_a_command_that_releases_it(api):
    tasks = {"extract": shell(), "load": shell(after=["extract"]), "report": shell(after=["load"])}
    api.apply("w", tasks, type="manual")
    ana = api.new_user("operator")
    ana.post("tasks/w.extract/freeze", {"reason": "vendor outage"})
    run = api.post("workflows/w/run", {"at": "2027-01-01 02:00"})

    def command():
        return api.get(path(api, "w.report", "explain"))["command"].partition(" --project")[0]

    assert "w.extract" in run["notes"][0]
    assert api.get(path(api, "w.report", "explain"))["summary"] == (
        "w.report 2027-01-01 02:00 waits for w.load 2027-01-01 02:00, which waits for "
        f"w.extract 2027-01-01 02:00, which was frozen by {ana.name}: 'vendor outage'."
    )
    assert command() == "flowledger task unfreeze w.extract --overdue"
    api.post("freeze")
    assert command() == "flowledger project unfreeze --overdue"
    api.post(path(api, "w.report", "unfreeze"))
    api.post(path(api, "w.load", "unfreeze"))
    assert command().startswith("flowledger instance unfreeze")  # two freezes stand
    assert "another freeze" in api.post("tasks/w.extract/unfreeze", {"overdue": True})["notes"][0]
    Cli(ana)(*command().split()[1:])
    assert api.finished(run["id"])["state"] == "succeeded"


def test_a_log_is_followed_while_it_is_written_and_a_debug_run_can_be_stopped(api):
    api.save("t", shell("echo saved"))
    developer = api.new_user("developer")
    run = developer.post("tasks/t/debug", {"code": "echo $x; sleep 300", "params": {"x": "hello"}})
    url = f"/api/v1/projects/{api.project}/{path(api, 't', 'log')}?follow=true"

    with api.http.stream("GET", url, headers={"Authorization": f"Bearer {api.token}"}) as log:
        lines = log.iter_lines()
        assert next(lines) == "hello"
        developer.post(f"runs/{run['id']}/cancel")
        assert list(lines) == []

    assert api.finished(run["id"])["state"] == "killed"
    assert api.get(path(api, "t", "log"), offset=2) == "llo\n"
    api.get(path(api, "t", "log"), attempt=2, expect=404)


def test_a_test_runs_production_code_and_says_that_it_writes_real_data(api):
    api.apply("w", {"a": shell("echo live $bizdate")})
    api.save("w.a", shell("echo draft"))

    run = api.post("tasks/w.a/test", {"at": "2020-03-01"})

    assert "real data" in run["notes"][0]
    assert api.finished(run["id"])["kind"] == "test"
    assert api.log("w.a") == "live 20200229\n"
    assert [len(api.items("runs", kind=kind, workflow="w")) for kind in ("test", "debug")] == [1, 0]


def test_the_graph_expands_counts_and_groups(api):
    chain = {"a": shell(), "b": shell(after=["a"]), "c": shell(after=["a"], priority=2)}
    api.apply("w", chain, type="manual")
    api.save("alone", shell(after=["w.c"]))
    api.post("workflows/w/freeze")

    graph = api.get("tasks/w.a/graph", down=5, view="draft", group_by="workflow")

    assert graph["downstream_by_level"] == {"1": 2, "2": 1}
    assert graph["groups"] == {"w": ["w.a", "w.b", "w.c"], "": ["alone"]}
    assert [node["frozen"] for node in graph["nodes"]] == [True, True, True, False]
    above = api.get("tasks/alone/graph", up=1, group_by="priority")
    assert above["groups"] == {"0": ["alone"], "2": ["w.c"]}
    assert len(api.get("workflows/w/graph", up=0, down=0)["edges"]) == 2

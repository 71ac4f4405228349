"""An approval waits for a person, and in standard mode there is no way round it."""

from datetime import timedelta

import pytest

from commands.instances import approving, operating
from commands.projects.settings import configure
from commands.runs import starting
from domain.kernel.errors import Conflict
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually

WHY = {"reason": "checked"}
APPROVAL = {"type": "approval"}
VIRTUAL = {"type": "virtual"}


def asking(api, task="w.ask"):
    return f"instances/{api.instance(task, 'running')['id']}"


def in_standard_mode(api, tasks, **settings):
    api.apply("w", tasks, **settings)
    api.patch("", {"mode": "standard"})
    return api.new_user("operator"), api.new_user("operator")


def test_a_named_approver_is_alerted_and_releases_what_follows(api):
    ana, operator = api.new_user("developer"), api.new_user("operator")
    ask = APPROVAL | {"approvers": ana.name, "description": "Publish?"}
    api.apply("w", {"ask": ask, "then": VIRTUAL | {"after": "ask"}})
    run, path = api.post("workflows/w/run")["id"], asking(api)

    [alert] = api.items("alerts")
    assert (alert["kind"], alert["users"]) == ("approval", [ana.name])
    assert alert["text"].startswith("Publish?")
    assert api.get(path)["waiting_for"] == "approval"
    why = api.get(f"instances/{api.instance('w.then')['id']}/explain")
    assert f"waits for approval by {ana.name}" in why["cause"]
    assert "instance approve" in why["command"]
    for other in (api, operator):
        other.post(f"{path}/approve", WHY, expect=403)
    ana.post(f"{path}/approve", {}, expect=422)

    assert ana.post(f"{path}/approve", WHY)["outputs"] == {"approved_by": ana.name}

    assert api.finished(run)["state"] == "succeeded"
    assert ana.post(f"{path}/approve", WHY)["message"] == f"Approved by {ana.name}: 'checked'."
    assert "was approved by" in ana.post(f"{path}/reject", WHY, expect=409)["detail"]
    decision = api.get(f"{path}/provenance")["decision"]
    assert (decision["approved"], decision["actor"], decision["reason"]) == (
        True,
        ana.name,
        "checked",
    )
    assert api.get(f"{path}/log") == ""


def test_a_rejection_is_retried_by_nothing_around_it_and_a_rerun_asks_again(api):
    api.apply(
        "inner",
        {"whole": {"type": "composite", "retries": 2, "tasks": {"ask": APPROVAL | {"retries": 2}}}},
    )
    api.apply("w", {"call": {"type": "workflow", "run": "inner", "retries": 2}})
    run, whole = api.post("workflows/w/run")["id"], api.instance("inner.whole", "running")["id"]
    [ask] = eventually(lambda: api.items("instances", parent=whole, state="running"))
    assert "keys or subtasks" in api.post(f"instances/{whole}/approve", WHY, expect=409)["detail"]

    api.post(f"instances/{ask['id']}/reject", {"reason": "wrong books"})

    call = api.instance("w.call", "failed")
    assert (call["attempts"], "Rejected by admin: 'wrong books'" in call["message"]) == (1, True)
    api.post(f"instances/{ask['id']}/rerun")
    eventually(lambda: api.send("POST", f"instances/{ask['id']}/approve", WHY).status_code == 200)
    api.instance("w.call", "succeeded")
    assert api.finished(run)["state"] == "succeeded"
    assert len(api.items("runs")) == 2


def test_it_takes_no_slot_outlives_a_restart_and_times_out(world):
    tasks = {
        "busy": shell(),
        "first": shell(priority=1),
        "strict": APPROVAL | {"timeout": "1h", "after": "first"},
        "lenient": APPROVAL | {"timeout": "1h", "on_timeout": "not_selected"},
        "patient": APPROVAL,
        "join": shell(after=["lenient", "first"]),
    }
    world.apply("w", tasks, defaults={"retries": 3, "timeout": "1m"})
    world.do(starting.run, "default", ("workflow", "w"), "manual", None, {})
    first, _ = world.start(slots=2)
    world.finish(first)
    assert world.start(slots=1) == []
    world.restart()

    world.go_to(world.clock.now + timedelta(hours=1))

    states = {view["task"][2:]: view["state"] for view in world.instances()}
    assert states == {
        "busy": "running",
        "first": "succeeded",
        "patient": "running",
        "strict": "failed",
        "lenient": "not_selected",
        "join": "not_selected",
    }
    [patient] = world.instances("w.patient")
    assert world.do(approving.decide, "default", patient["id"], True).state == "succeeded"


def test_it_cannot_be_approved_before_it_asks_or_while_its_upstream_runs_again(api):
    api.apply("w", {"first": APPROVAL, "ask": APPROVAL | {"after": "first"}})
    api.post("workflows/w/run")
    first, ask = asking(api, "w.first"), f"instances/{api.instance('w.ask')['id']}"
    assert "has not asked" in api.post(f"{ask}/approve", WHY, expect=409)["detail"]
    assert api.post(f"{first}/succeed", WHY)["state"] == "succeeded"  # as simple mode allows
    asking(api)

    api.post(f"{first}/rerun")

    assert "has been rerun" in api.post(f"{ask}/approve", WHY, expect=409)["detail"]
    assert api.post(f"{ask}/kill")["state"] == "killed"


def published(world, ask=APPROVAL, **settings):
    """One approved run. Gives a function that reruns a task, and one that finds its view."""
    tasks = {
        "load": shell(),
        "check": shell(after="load"),
        "ask": ask | {"after": "check"},
        "publish": shell(after="ask"),
        "tidy": shell(after="publish", run_if="always"),
    }
    world.apply("w", tasks, **settings)
    world.do(starting.run, "default", ("workflow", "w"), "manual", None, {})
    world.run_all()
    approve_all(world)

    def view(name):
        return world.instances(f"w.{name}")[0]

    def rerun(name):
        world.clock.advance(minutes=1)
        world.do(operating.rerun, "default", [view(name)["id"]])

    return rerun, view


def approve_all(world):
    for each in world.instances():
        if each.get("waiting_for") == "approval":
            world.do(approving.decide, "default", each["id"], True)
    return ran(world)


def ran(world):
    return [each.task[2:] for each in world.run_all()]


@pytest.mark.parametrize(
    ("ask", "changed"),
    [
        (APPROVAL, "check"),
        (APPROVAL | {"for_each": ["eu", "us"]}, "load"),
        ({"type": "composite", "tasks": {"inner": APPROVAL, "work": shell()}}, "load"),
    ],
)
def test_it_asks_again_before_anything_acts_on_work_that_it_has_not_seen(world, ask, changed):
    rerun, view = published(world, ask)
    rerun("publish")
    assert ran(world) == ["publish", "tidy"]
    rerun(changed)
    assert ran(world) == [changed, "tidy"]
    assert view("ask")["state"] == "succeeded"

    rerun("publish")

    assert ran(world) == []
    assert view("ask")["state"] == "running"
    assert approve_all(world) == ["publish", "tidy"]


def test_inside_a_composite_it_covers_the_composites_upstream(world):
    inside = {"inner": APPROVAL, "send": shell(after="inner")}
    rerun, _ = published(world, {"type": "composite", "tasks": inside})
    rerun("load")
    ran(world)
    rerun("ask/send")
    assert ran(world) == []
    assert approve_all(world) == ["ask/send", "tidy"]


def test_it_is_not_given_while_anything_upstream_runs_again(world):
    rerun, view = published(world)
    rerun("load")
    rerun("publish")
    [load] = world.start()
    with pytest.raises(Conflict, match="has been rerun"):
        world.do(approving.decide, "default", view("ask")["id"], True)
    world.finish(load)
    assert approve_all(world) == ["publish", "tidy"]


def test_what_follows_fails_if_an_outdated_one_cannot_ask_again(world):
    rerun, view = published(world, APPROVAL | {"rerun": "never"})
    rerun("load")
    rerun("publish")
    assert "publish" not in ran(world)
    assert "was approved before its upstream ran again" in view("publish")["message"]


def test_another_workflow_is_not_run_round_it(world):
    daily = {"schedule": {"cycle": "day", "at": "02:00"}}
    world.apply("w", {"ask": APPROVAL, "next": shell(after="ask")}, **daily)
    world.apply("far", {"publish": shell(after="w.next")}, **daily)
    world.apply("caller", {"call": {"type": "workflow", "run": "far"}})
    world.do(configure, "default", {"mode": "standard"})
    world.go_to("2027-01-04T02:00Z")
    assert ran(world) == []

    def run(workflow, at="2027-01-04T02:00"):
        return world.do(starting.run, "default", ("workflow", workflow), "manual", at, {})

    with pytest.raises(Conflict, match=r"behind the approval in w\.ask"):
        run("far")
    run("caller")
    assert ran(world) == []
    assert "behind the approval" in world.instances("caller.call")[0]["message"]

    approve_all(world)
    run("far")
    assert [each.task for each in world.run_all()] == ["far.publish"]
    with pytest.raises(Conflict, match="behind the approval"):
        run("far", "2027-01-05T02:00")


def test_whoever_started_or_reran_it_cannot_approve(api):
    api.put("triggers/t", {"cycle": "day"})
    api.apply("inner", {"ask": APPROVAL})
    api.apply("heard", {"ask": APPROVAL}, listens="t")
    tasks = {
        "ask": APPROVAL,
        "call": {"type": "workflow", "run": "inner"},
        "emit": VIRTUAL | {"emits": "t"},
    }
    starter, second = in_standard_mode(api, tasks)
    starter.post("workflows/w/run")

    for task in ("w.ask", "inner.ask", "heard.ask"):
        path = asking(api, task)
        assert "second person" in starter.post(f"{path}/approve", WHY, expect=403)["detail"]
    assert {tuple(alert["users"]) for alert in api.items("alerts")} == {(second.name,)}
    starter.post(f"{path}/reject", WHY)
    second.post(f"{path}/rerun")
    second.post(f"{asking(api, 'heard.ask')}/approve", WHY, expect=403)
    assert api.post(f"{path}/approve", WHY)["state"] == "succeeded"


@pytest.mark.parametrize("ending", [None, "reject", "kill"])
def test_no_mark_and_no_run_goes_round_it(api, ending):
    api.apply("inner", {"ask": APPROVAL})
    tasks = {
        "ask": APPROVAL,
        "next": VIRTUAL | {"after": "ask"},
        "last": VIRTUAL | {"after": "next"},
        "unasked": APPROVAL | {"when": "1 > 2"},
        "barred": VIRTUAL | {"after": "unasked"},
        "whole": {"type": "composite", "after": "ask", "tasks": {"ask": APPROVAL}},
        "call": {"type": "workflow", "run": "inner"},
        "other": shell("false"),
    }
    _, operator = in_standard_mode(
        api, tasks, schedule={"cycle": "day", "at": "00:00"}, params={"region": "eu"}
    )
    run = api.post("workflows/w/run")["id"]
    for task in ("w.ask", "inner.ask") if ending else ():
        operator.post(f"{asking(api, task)}/{ending}", WHY)
    api.instance("w.other", "failed")
    ids = [each["id"] for each in api.items("instances", run=run)]

    marked = operator.post("instances/succeed", WHY | {"instances": ids, "partial": True})

    assert [each["task"] for each in marked["items"]] == ["w.other"]
    assert sum("approval" in note for note in marked["notes"]) == len(tasks) - 1
    assert "behind the approval" in operator.post("tasks/w.last/run", expect=409)["detail"]
    days = {"tasks": ["w.last"], "from": "2026-01-01", "to": "2026-01-01"}
    operator.post("backfills", days | {"missing_upstream": "ignore"}, expect=409)
    elsewhere = operator.post("backfills", days | {"params": {"region": "us"}}, expect=409)
    assert "behind the approval" in elsewhere["detail"]


def test_its_name_stands_for_the_instance_that_asks_if_only_one_does(api):
    api.apply("w", {"ask": APPROVAL})
    cli, approve = Cli(api), ("instance", "approve", "w.ask", "--reason", "fine")
    for day in ("2027-01-01", "2027-01-02"):
        api.post("workflows/w/run", {"at": day})
    eventually(lambda: len(api.items("instances", state="running")) == 2)
    assert "several instances" in cli(*approve, expect=1).err
    cli(*approve, "--at", "2027-01-02")
    assert cli.json(*approve)["scheduled_at"].startswith("2027-01-01")


def test_an_approver_must_be_a_member(api):
    refusal = api.apply("w", {"ask": APPROVAL | {"approvers": ["nobody"]}}, expect=422)
    assert "nobody is not a member" in refusal["detail"]

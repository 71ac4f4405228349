"""What raises an alert, and who is told."""

import json

from commands.alerts.raising import raise_once
from domain.instances.events import InstanceFailed
from projections.queries.sightings import sightings
from tests.support.alerts import alerts, with_email
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.scheduling import backfill

DAILY = {"cycle": "day", "at": "02:00"}


def test_a_final_failure_mails_its_owners_and_those_it_holds_up(api, mail, add_channel):
    ana, ben, cleo = (with_email(api, api.new_user("developer")) for _ in range(3))
    add_channel(api, "mail", mail.url)
    tasks = {
        "抽取": shell("exit 3", retries=1),
        "load": shell(after=["抽取"]),
        "report": shell(after=["load"], owner=ben.name),
        "tidy": shell(after=[{"task": "抽取", "if_failed": "pass"}], owner=cleo.name),
    }
    ana.apply("w", tasks)

    ana.run("w")

    [alert] = alerts(api)
    assert (alert["kind"], alert["users"]) == ("failed", [ana.name, ben.name])
    expected = sorted([f"{user.name}@example.com"] for user in (ana, ben))
    assert sorted(message.recipients for message in mail.messages) == expected
    assert mail.messages[0]["Subject"] == f"[{api.project}] w.抽取 failed"
    assert mail.messages[0].get_content_type() == "text/plain"
    assert "It holds up w.load, w.report." in mail.messages[0].get_content()
    assert len(api.events(type="alert.sent")) == 2


def test_a_failing_backfill_is_one_alert_and_its_rerun_one_more(api, hook, add_channel):
    add_channel(api, "hook", hook.url)
    api.apply("w", {"a": shell("false")}, schedule=DAILY | {"end": "2020-12-31"})

    run = api.post("backfills", {"workflow": "w", "from": "2020-01-01", "to": "2020-02-29"})["id"]

    eventually(lambda: alerts(api)[0]["count"] == 60)
    assert len(hook.messages) == 1
    api.post(f"instances/{api.instance('w.a', 'failed')['id']}/rerun")
    assert [each["count"] for each in alerts(api, 2, run=run)] == [60, 1]


def test_a_backfill_that_goes_on_failing_alerts_again_each_hour_and_a_replay_does_not(world, clock):
    def notice_everything():
        facts = [f for f in world.ledger.facts(0, 1000) if isinstance(f.event, InstanceFailed)]
        for sighting in world.do(lambda work: list(sightings(work, facts))):
            world.do(raise_once, sighting)
        return [row["view"]["count"] for row in world.sql("SELECT view FROM alerts ORDER BY id")]

    world.apply("w", {"a": shell()}, schedule=DAILY)
    backfill(world, "2020-01-01", "2020-01-03", workflow="w")
    world.go_to(clock.now)

    counts = []
    for assignment in world.start():
        world.finish(assignment, "error")
        counts.append(notice_everything())
        clock.advance(minutes=40)

    assert counts == [[1], [2], [2, 1]]
    assert notice_everything() == [2, 1]


def test_rules_add_alerts_and_test_runs_raise_none_unless_a_rule_asks(api):
    oncall = api.new_user("operator").name
    tasks = {
        "flaky": shell("test $attempt = 2", retries=1),
        "slow": shell("sleep 300", timeout="50ms"),
        "quiet": shell("false"),
    }
    api.apply("w", tasks)
    api.finished(api.post("tasks/w.quiet/test")["id"])
    api.put("alert-rules/any", {"when": "any_failure", "tasks": "w.flaky", "users": oncall})
    api.put("alert-rules/done", {"when": "succeeded", "workflows": "w"})
    api.put("alert-rules/slow", {"when": "timed_out", "users": oncall})

    api.run("w")

    assert {(a["task"], a["kind"]): (a["rules"], a["users"]) for a in alerts(api, 4)} == {
        ("w.flaky", "retrying"): (["any"], [oncall]),
        ("w.flaky", "succeeded"): (["done"], ["admin"]),
        ("w.slow", "timed_out"): (["slow"], [oncall, "admin"]),
        ("w.quiet", "failed"): ([], ["admin"]),
    }
    api.put("alert-rules/tests", {"when": "any_failure", "kinds": "test"})
    api.finished(api.post("tasks/w.quiet/test")["id"])
    assert [each["rules"] for each in alerts(api, 2, task="w.quiet")] == [[], ["tests"]]


def test_an_orphan_alerts_by_a_rule(api):
    api.apply("w", {"a": shell(), "b": shell(after=["a"])})
    api.put("alert-rules/orphans", {"when": "orphaned"})

    api.post("tasks/w.a/offline", {"force": True})

    assert [each["title"] for each in alerts(api)] == ["w.b is orphaned"]


def test_a_failure_in_another_project_is_told_without_naming_it(start_server, clock):
    theirs = start_server(clock).admin.new_project()
    ours = theirs.new_project()
    ben = ours.new_user("developer")
    theirs.apply("merger", {"price": shell("false")}, schedule=DAILY)
    load = shell(after=[f"{theirs.project}:merger.price"], owner=ben.name)
    ours.apply("w", {"load": load}, schedule=DAILY)
    ours.put("baselines/morning", {"tasks": "w.load", "by": "08:00"})

    clock.set("2027-01-04T02:00:00Z")

    [cause], told = alerts(theirs), alerts(ben, 2)
    assert {each["kind"] for each in told} == {"upstream_failed", "baseline_at_risk"}
    assert cause["users"] == ["admin"] and "w.load" not in cause["text"]
    assert all(ben.name in each["users"] for each in told)
    seen = json.dumps([told, ben.events(type="alert.*"), ben.get("baselines/morning/forecast")])
    assert not any(hidden in seen for hidden in ("merger", cause["instance"], cause["run"]))
    ben.within(theirs.project).get("alerts", expect=404)
    ben.get(f"alerts/{cause['id']}", expect=404)


def test_blocked_instances_alert_once_for_a_cause_when_their_period_ends(start_server, clock):
    server = start_server(clock)
    api, other = server.admin, server.admin.new_project()
    api.apply("up", {"a": shell()}, schedule={"cycle": "day", "at": "00:00"})
    api.apply("w", {"b": shell(after=["up.a"])}, schedule={"cycle": "hour"})
    other.apply("w", {"c": shell(after=["default:up.a"])}, schedule={"cycle": "hour"})
    api.put("alert-rules/late", {"when": "not_finished", "by": "01:30", "tasks": "w.b"})

    clock.set("2027-01-04T01:59:00Z")
    assert [each["title"] for each in alerts(api)] == ["w.b did not finish by 01:30"]

    clock.set("2027-01-04T04:00:00Z")
    eventually(lambda: alerts(api, kind="blocked")[0]["count"] == 3)
    assert "an instance of up.a that is missing" in alerts(api)[1]["text"]
    assert "up.a" not in alerts(other, kind="blocked")[0]["text"]

    server.stop()
    clock.set("2027-01-04T05:00:00Z")
    api = start_server(clock).admin
    eventually(lambda: [each["count"] for each in alerts(api)] == [1, 4])


def test_a_rule_that_could_not_work_is_refused(api):
    def refusal(**rule):
        return api.put("alert-rules/r", rule, expect=422)["detail"]

    stranger = api.new_project().new_user("developer").name
    assert "needs a time" in refusal(when="not_finished")
    assert "25:00" in refusal(when="not_finished", by="25:00")
    assert f"{stranger} may not read" in refusal(when="succeeded", users=stranger)
    assert "no channel 'pager'" in refusal(when="succeeded", channels="pager")
    api.new_user("auditor").put("alert-rules/r", {"when": "succeeded"}, expect=403)
    assert [api.put("alert-rules/r", {"when": "orphaned"})["changed"] for _ in "12"] == [
        True,
        False,
    ]
    api.delete("alert-rules/r")
    assert api.items("alert-rules") == []

import json
import re
import shlex
import signal
import subprocess

import pytest

from tests.support.client import shell
from tests.support.servers import FLOWLEDGER, clean_environment

DAILY = {"cycle": "day", "at": "23:00", "timezone": "America/New_York"}


def remedy(explained):
    return shlex.split(explained.partition("To release it: flowledger ")[2].splitlines()[0])


@pytest.fixture
def spawn(cli, tmp_path, cleanup):
    def spawn(*arguments):
        env, pipes = clean_environment(tmp_path, **cli.variables), subprocess.PIPE
        process = subprocess.Popen([FLOWLEDGER, *arguments], env=env, stdout=pipes, stderr=pipes)
        cleanup.enter_context(process)
        cleanup.callback(process.kill)
        return process

    return spawn


def test_a_failed_run_is_explained_and_mended_as_printed(cli, api):
    api.apply("w", {"a": shell("echo $word; exit 3"), "b": shell(after=["a"])}, params={"word": ""})
    failed = cli("run", "w", "--wait", "--param", "word=a=b; c", expect=1)
    assert re.search(r"w\.a .* failed .* status 3", failed.out)
    assert cli("logs", "w.a").out == "a=b; c\n"
    assert "which failed" in cli("explain", "w.b").out

    api.apply("w", {"a": shell("echo fixed"), "b": shell(after=["a"])}, params={"word": ""})
    explained = cli(*shlex.split(failed.err.rpartition("flowledger ")[2])).out
    assert "(2 succeeded)" in cli(*remedy(explained), "--wait").out
    id = api.instance("w.a")["id"]
    assert cli("instance", "logs", id, "--attempt", 1).out == "a=b; c\n"
    assert cli.json("logs", id)["log"] == "fixed\n"
    assert re.search(r"2 +v2 .* succeeded", cli("instance", "timeline", id).out)
    assert "attempts: 2" in cli("instance", "show", id).out
    assert "instance.failed" in cli("history", id).out


def test_a_name_and_a_date_stand_for_an_instance_unless_a_change_would_be_a_guess(cli, api):
    api.apply("w", {"a": shell("echo ${yyyy-MM-dd}; false")}, schedule=DAILY)
    cli("backfill", "w", "--from", "2020-03-01", "--to", "2020-03-02", expect=1)

    assert "several instances" in cli("instance", "succeed", "w.a", "--reason", "x", expect=1).err
    cli("instance", "succeed", "w.a", "--at", "2020-03-02", "--reason", "x")

    assert "state: succeeded" in cli("instance", "show", "w.a").out
    assert "w.a 2020-03-01" in cli("explain", "w").out
    log = cli("logs", "w", "--at", "2020-03-01")
    assert (log.out, log.err) == ("2020-03-01\n", "The log of w.a at 2020-03-02T04:00:00Z:\n")
    assert "`flowledger runs list`" in cli("run", "list", expect=1).err


def test_what_cannot_be_rerun_is_marked_as_printed(cli, api):
    api.apply("w", {"a": shell("false", rerun="never")})
    run = cli.json("run", "w.a", "--wait", expect=1)["id"]
    cli(*remedy(cli("explain", "w.a").out))
    assert "succeeded" in cli("runs", "wait", run).out


@pytest.mark.parametrize(
    "what", [("task", "freeze", "w.a b"), ("workflow", "freeze", "w"), ("project", "freeze")]
)
def test_a_freeze_is_lifted_as_printed(cli, api, what):
    api.apply("w", {"a b": shell()})
    cli(*what, "--reason", "vendor outage")
    run = cli.json("workflow", "run", "w")["id"]
    explained = cli("explain", run).out
    assert "frozen by admin: 'vendor outage'" in explained
    cli(*remedy(explained))
    cli("runs", "wait", run)


def test_a_backfill_is_previewed_then_run(cli, api):
    tasks = {"a": shell("echo $d"), "b": shell(after=["a"])}
    api.apply("w", tasks, schedule=DAILY, params={"d": "${yyyy-MM-dd}"})
    dates = ("--from", "2024-02-28", "--to", "2024-03-01")
    assert "missing" in cli("backfill", "--task", "w.b", *dates, expect=1).err
    previewed = cli("backfill", "--task", "w.a", "--downstream", *dates, "--dry-run").out
    assert "d=2024-02-29" in previewed
    assert "6 instances" in previewed
    assert cli.json("runs", "list")["items"] == []
    assert "(6 succeeded)" in cli("backfill", "w", *dates, "--parallelism", 2).out
    assert cli("logs", "w.a", "--at", "2024-02-29").out == "2024-02-29\n"
    assert cli("logs", "w.a", "--at", "2024-02-28 23:00").out == "2024-02-28\n"
    assert "no instance" in cli("logs", "w.a", "--at", "2024-03-02", expect=1).err
    assert (
        "reversed" in cli("backfill", "w", "--from", "20240102", "--to", "20240101", expect=1).err
    )


def test_the_backfill_that_a_submit_advises_works(cli, api, write):
    edge = {"task": "a", "window": {"unit": "day", "from": -3, "to": -3}}
    file = {"workflow": "w", "schedule": DAILY, "tasks": {"a": shell(), "b": shell(after=[edge])}}
    notes = cli("apply", write("w.json", json.dumps(file)), "--submit").err
    assert "(1 succeeded)" in cli(*shlex.split(re.search("`flowledger (.*)`", notes)[1])).out


def test_instances_are_operated_singly_and_together(cli, api):
    api.apply("w", {"a": shell("sleep 60"), "b": shell(after=["a"])}, schedule=DAILY)
    run = cli.json("backfill", "w", "--from", "2090-01-01", "--to", "2090-01-04", "--no-wait")["id"]
    ids = [
        item["id"] for item in cli.json("instance", "list", "--run", run, "--task", "w.b")["items"]
    ]
    assert cli("instance", "freeze", *ids[:2]).out.count("frozen") == 2
    assert len(cli.json("instance", "list", "--state", "frozen")["items"]) == 2
    assert "frozen" not in cli("instance", "unfreeze", ids[0]).out
    assert ids[1] in cli("instance", "rerun", ids[1], "--partial").err
    assert "--reason" in cli("instance", "succeed", ids[1], expect=2).err
    assert "killed" in cli("instance", "kill", ids[1]).out
    cli("runs", "cancel", run)
    assert "killed" in cli("runs", "wait", run, expect=1).out
    assert cli.json("runs", "show", run)["cancelled"]


def test_drafts_are_debugged_and_production_is_tested(cli, api):
    api.apply("w", {"a": shell("echo live")})
    api.save("w.a", shell("echo draft"))
    for arguments, stdin, printed in (
        (("workflow", "debug", "w"), "", "draft\n"),
        (("task", "debug", "w.a", "--code", "-"), "echo part", "part\n"),
        (("task", "test", "w.a"), "", "live\n"),
    ):
        cli(*arguments, "--wait", stdin=stdin)
        assert cli("logs", "w.a").out == printed


def test_a_log_is_followed_to_its_end(api, spawn, tmp_path):
    api.apply("w", {"a": shell("echo first; sleep 60")})
    api.post("workflows/w/run")
    logs = spawn("logs", "-f", "w.a")
    assert logs.stdout.readline() == b"first\n"
    api.post(f"instances/{api.instance('w.a')['id']}/kill")
    assert logs.wait(30) == 0


def test_events_are_followed_until_ctrl_c(cli, api, spawn):
    api.apply("w", {"a": shell()})
    assert "released" in cli("events", "--limit", 1).out
    events = spawn("events", "-f", "--json", "--type", "task.frozen,task.created")
    assert json.loads(events.stdout.readline())["type"] == "flowledger.task.created"
    api.post("tasks/w.a/freeze", {"reason": "why"})
    assert json.loads(events.stdout.readline())["data"]["reason"] == "why"
    events.send_signal(signal.SIGINT)
    assert events.wait(30) == 130
    assert events.stderr.read().strip() == b""


def test_a_time_that_the_clock_shows_twice_needs_its_offset(cli, api):
    hourly = {"cycle": "hour", "timezone": "America/New_York"}
    api.apply("w", {"a": shell("echo $scheduled_at")}, schedule=hourly)
    cli("backfill", "w", "--from", "2024-11-03", "--to", "2024-11-03")

    refusal = cli("instance", "rerun", "w.a", "--at", "2024-11-03 01:00", expect=1).err

    assert "2024-11-03T01:00:00-04:00 or 2024-11-03T01:00:00-05:00" in refusal
    assert cli("logs", "w.a", "--at", "2024-11-03T01:00:00-05:00").out == "2024-11-03T06:00:00Z\n"

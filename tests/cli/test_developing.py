import re
import shlex

import pytest

from tests.support.cli import Cli
from tests.support.client import shell


@pytest.fixture(autouse=True)
def sales(api):
    tasks = {"extract": shell("echo ${day}"), "load": shell(after=["extract"])}
    api.apply(
        "sales", tasks, schedule={"cycle": "day", "at": "02:00"}, params={"day": "${yyyyMMdd}"}
    )


def printed_command(text):
    return shlex.split(re.search(r"`flowledger (.*?)`", text)[1])


def test_a_task_from_save_to_rollback(cli, write):
    file = write("t.yaml", "type: shell\ncode: echo new\nretries: 3\n")
    assert "--base" in cli("task", "save", "sales.extract", file, expect=1).err
    assert "as s2" in cli("task", "save", "sales.extract", file, "--base", "s1").out
    cli("task", "save", "sales.extract", file, "--base", "s1", expect=1)
    diff = cli("diff", "sales.extract").out
    assert "-echo ${day}\n+echo new" in diff
    assert re.search(r"retries +3", diff)
    assert "as v2" in cli("task", "submit", "sales.extract", "-m", "Newer").out
    cli("task", "describe-version", "sales.extract", "v2", "Newest")
    assert "Newest" in cli("task", "versions", "sales.extract", "--kind", "submit").out
    assert "as s3" in cli("task", "rollback", "sales.extract", "v1", "--reason", "too new").out
    assert "same" in cli("task", "diff", "sales.extract", "--from", "s1").out
    assert "echo new" in cli("task", "show", "sales.extract", "--view", "production").out
    assert "echo new" in cli("task", "show", "sales.extract", "--version", "s2").out
    assert "too new" in cli("task", "history", "sales.extract").out.splitlines()[1]
    assert len(cli.json("history", "sales.extract", "--type", "task.saved")["items"]) == 2


def test_a_lock_is_taken_over_as_the_error_says(cli, api):
    other = api.new_user("developer")
    Cli(other)("task", "lock", "sales.load")
    assert other.name in cli("task", "list").out
    cli(*printed_command(cli("task", "lock", "sales.load", expect=1).err))
    assert api.get("tasks/sales.load")["locked_by"] == "admin"
    cli("task", "unlock", "sales.load")
    assert f"{other.name} now owns" in cli("task", "owner", "sales.load", other.name).out
    assert other.name in cli("workflow", "owners", "sales", other.name).out


def test_dependencies_are_shown(cli):
    assert re.search(r"sales.load .* sales.extract", cli("task", "graph", "sales.extract").out)
    assert "admin: sales." in cli("workflow", "graph", "sales", "--group-by", "owner").out
    assert (
        "2031-01-01T02:00" in cli("task", "upstream", "sales.load", "--at", "2031-01-01 02:00").out
    )
    assert re.search(r"day +workflow", cli("task", "variables", "sales.extract").out)
    assert (
        "d: 20270130" in cli("preview", "params", "-p", "d=${yyyyMMdd-1d}", "--at", "20270131").out
    )
    assert "tasks" in cli.json("schema")["properties"]


def test_tasks_and_workflows_are_rearranged(cli, api, write):
    assert "sales.load_copy" in cli("task", "copy", "sales.extract").out
    cli("task", "move", "sales.load_copy", "alone", "--folder", "a/b")
    assert re.search(r"/a/b +task +alone", cli("tree", "a").out)
    cli("workflow", "save", "group", write("w.yaml", "type: periodic\n"))
    cli("workflow", "add", "group", "alone")
    cli("workflow", "schedule", "group", "0 3 * * *")
    assert "v1" in cli("workflow", "submit", "group", "--no-tasks", "-m", "First").out
    assert api.get("tasks/group.alone")["status"] == "draft"
    cli("workflow", "describe-version", "group", "v1", "Only")
    assert "Only" in cli("workflow", "versions", "group").out
    cli("workflow", "remove", "group", "alone")
    assert "alone" in cli("diff", "group").out
    cli("workflow", "rename", "group", "empty")
    assert "cron: 0 3 * * *" in cli("workflow", "show", "empty").out
    cli("workflow", "copy", "sales", "twin", "-p", "day=1")
    assert "sales.load" in cli("task", "offline", "sales.extract", expect=1).err
    cli("task", "delete", "sales.extract", "--force")
    assert [t["name"] for t in cli.json("task", "list", "--orphaned")["items"]] == ["load"]
    cli("workflow", "offline", "sales")
    cli("workflow", "delete", "empty")
    assert [line.split()[0] for line in cli("workflow", "list").out.splitlines()[1:]] == [
        *("sales", "twin")
    ]


def test_batches(cli, api):
    both = ("sales.extract", "sales.load")
    cli("resource-group", "set", "small", 2)
    assert re.search(r"small +2", cli("resource-group", "list").out)
    cli("source", "set", "db", stdin="sqlite:///x.db\n")
    for change in (
        ("priority", 5),
        ("tags", "--add", "gold"),
        ("params", "-p", "a=1"),
        ("schedule", "{cycle: hour, every: 2}"),
        ("resource-group", "small"),
        ("source", "db"),
        ("submit",),
        ("freeze",),
        ("unfreeze",),
        ("owner", api.new_user("developer").name),
        ("resource-group", ""),
        ("schedule", "inherit"),
    ):
        assert {i["outcome"] for i in cli.json("batch", *change, *both)["items"]} == {"changed"}
    cli("batch", "dependencies", "sales.load", "--add", "{task: extract, window: latest}")
    definition = api.get("tasks/sales.load")["definition"]
    assert definition["after"] == [{"task": "extract", "window": "latest"}]
    assert (definition["priority"], definition["tags"]) == (5, ["gold"])
    partial = cli("batch", "freeze", "sales.load", "absent", "--partial", expect=1)
    assert re.search(r"absent +refused", partial.out)
    assert cli("batch", "show", cli.json("batch", "list")["items"][0]["id"]).out == partial.out
    cli("batch", "offline", *both)
    cli("batch", "delete", *both)
    cli("resource-group", "delete", "small")
    assert cli("task", "list").out == "There are none.\n"


def test_a_release_goes_as_the_notes_say(cli, api):
    cli("project", "set", "--mode", "standard")
    approver = Cli(api.new_user("operator"))
    api.save("sales.load", shell("echo new"))
    requested = cli(*printed_command(cli("task", "submit", "sales.load").err))
    [release] = cli.json("release", "list", "--state", "pending")["items"]
    assert release["id"] in requested.out
    assert "sales.load" in cli("release", "list").out
    assert "+echo new" in approver("release", "diff", release["id"]).out
    cli("release", "approve", release["id"], expect=1)
    approver("release", "approve", release["id"])
    assert "state: approved" in cli("release", "show", release["id"]).out

    proposed = cli("project", "set", "-p", "region=eu")
    assert proposed.out.startswith("Requested in release_")
    approver(*printed_command(proposed.err))
    approver("release", "reject", cli.json("project", "set", "--unset", "region")["release"])
    assert api.get("")["params"] == {"region": "eu"}


def test_resources_and_scripts(cli, write):
    cli("resource", "save", write("rates.csv", b"a\r\n\x1b"), "--reason", "first")
    assert "v2" in cli("resource", "save", write("rates.csv", b"b")).out
    assert cli("resource", "content", "rates.csv@v1").out == "a\r\n\x1b"
    assert "first" in cli("history").out
    cli("script", "save", write("hello.sh", "\ufeffecho hello\r\n"))
    assert cli("script", "content", "hello.sh").out == "echo hello\n"
    assert cli.json("script", "run", "hello.sh", "--wait")["state"] == "succeeded"
    for kind, name in {"resource": "rates.csv", "script": "hello.sh"}.items():
        assert name in cli(kind, "list").out
        assert "digest" in cli(kind, "show", name).out
        assert "v1" in cli(kind, "versions", name).out
        cli(kind, "delete", name)
        cli(kind, "show", name, expect=1)


def test_lists_take_a_search_line(cli, api):
    cli("task", "freeze", "sales.load")
    found = cli("task", "list", "type:shell", "frozen")
    assert [line.split()[0] for line in found.out.splitlines()] == ["TASK", "sales.load"]
    assert found.err.startswith("Read as: ")
    by_name = cli.json("task", "list", "--sort", "-name")["items"]
    assert [task["name"] for task in by_name] == ["load", "extract"]
    api.post("workflows/sales/run")
    assert [i["task"] for i in cli.json("instance", "list", "frozen")["items"]] == ["sales.load"]

"""Questions to which a wrong answer would look like a right one."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.console.support import sign_in, stranger
from tests.support.cli import Cli
from tests.support.client import shell


@pytest.fixture
def page(api, shared_server):
    with stranger(shared_server.url) as browser:
        sign_in(browser, api)
        yield lambda path, **query: browser.get(f"/p/{api.project}{path}", params=query).text


def names(items):
    return [each["name"] for each in items]


@pytest.mark.parametrize("length", [10, 16, 19, 23], ids=["day", "minute", "second", "millisecond"])
def test_a_period_from_and_to_the_same_is_all_of_it(api, length):
    api.apply("w", {"a": shell()})
    written = api.items("changes")[0]["time"][:length]

    for report in ("changes", "difference", "history"):
        assert "w.a" in names(api.items(report, **{"from": written, "to": written})), report


def test_as_of_a_date_is_its_start_throughout_the_page(api, page):
    api.apply("w", {"a": shell()})
    today = api.items("changes")[0]["time"][:10]

    assert api.items("history", as_of=today) == api.items("production", as_of=today) == []
    shown = page("/moment", as_of=today)
    assert "No task was in production" in shown
    assert "at position" not in shown


def test_the_name_of_a_workflow_covers_its_tasks(api):
    first = api.apply("w", {"a": shell("echo 1")})["position"]
    api.apply("w", {"a": shell("echo 2")})
    api.apply("other", {"a": shell()})

    assert [each["version"] for each in api.items("changes", subject="w")] == ["v1", "v2"]
    assert names(api.items("difference", subject="w", **{"from": first})) == ["w.a", "w"]
    assert set(names(api.items("history", subject="w"))) == {"w", "w.a"}


def test_a_name_that_is_used_again_shows_every_holder(api):
    holders = []
    for code in ("echo first", "echo second"):
        api.apply("w", {"a": shell(code)})
        holders.append(api.get("tasks/w.a")["id"])
        api.delete("workflows/w")
    api.apply("w", {"b": shell()})

    for found in (
        api.items("tasks/w.a/history"),
        api.items("workflows/w/history"),
        api.items("history", subject="w.a"),
        api.items("changes", subject="w.a"),
        Cli(api).json("history", "w.a")["items"],
    ):
        assert {each["subject"] for each in found} >= {*holders}
    assert {each["subject"] for each in api.items(f"tasks/{holders[0]}/history")} == {holders[0]}


def test_code_in_a_script_or_in_subtasks_is_shown(api, page):
    api.put("scripts/stored", shell("echo from_the_script"))
    subtasks = {"one": shell("echo from_one"), "two": {"type": "shell", "script": "stored"}}
    tasks = {"a": subtasks["two"], "b": {"type": "composite", "tasks": subtasks}}
    api.apply("w", tasks)
    api.run("w")
    codes = {"one": "echo from_one", "two": "echo from_the_script"}

    a, b = api.items("production", kind="task")
    origin = Cli(api).json("audit", "provenance", "w.b")

    assert (a["values"]["code"], b["subtasks"]) == (codes["two"], codes)
    assert (origin["subtasks"], origin["written_by"]) == (codes, ["admin"])
    assert "from_the_script" in page("/moment", task="w.a")
    assert "from_one" in page("/moment", task="w.b")
    assert "from_one" in page(f"/instances/{origin['instance']}/provenance")
    absent = page("/moment", task="w.c")
    assert "w.c was not in production" in absent
    assert "from_the_script" not in absent


def test_provenance_labels_each_attempt_with_its_own_end(api, page):
    api.apply("w", {"a": shell("exit $((2 - attempt))", retries=1, retry_delay="0s")})
    api.run("w")
    id = api.instance("w.a")["id"]

    first, second = (api.get(f"instances/{id}/provenance", attempt=n) for n in (1, 2))

    assert (first["state"], first["outcome"], first["attempts"]) == ("failed", "error", 2)
    assert (second["state"], second["outcome"], second["message"]) == ("succeeded",) * 2 + (None,)
    shown = page(f"/instances/{id}/provenance", attempt=1)
    assert "attempt 1 of 2" in shown
    assert "is-succeeded" not in shown


def test_a_token_is_held_until_it_expires(start_server, clock):
    admin = start_server(clock).admin
    user = admin.new_user("developer").name
    for lifetime in ("1h", "1h", "3h"):
        admin.post(f"/users/{user}/tokens", {"expires_in": lifetime})
    expiry = clock.now + timedelta(hours=1)
    clock.set(clock.now + timedelta(hours=2))
    short = [each for each in admin.items("access", user=user) if each["expires_at"]]
    admin.delete(f"/users/{user}/tokens/{short[0]['token']}")

    held = [each for each in admin.items("access", user=user) if each["expires_at"]]

    ends = [each["ended_at"] and datetime.fromisoformat(each["ended_at"]) for each in held]
    assert ends == [expiry.astimezone(UTC)] * 2 + [None]
    assert not any(each["ended_by"] for each in held)


def test_blame_leads_to_the_save_and_outlives_the_task(api, page):
    api.apply("w", {"a": shell("echo one")})
    api.save("w.a", shell("echo one\necho two"))
    id = api.get("tasks/w.a")["id"]
    api.delete("tasks/w.a")
    assert [line["version"] for line in api.items("tasks/w.a/blame")] == ["s1", "s2"]
    api.apply("w", {"a": shell("echo another")})

    links = re.findall(r'href="/p/\w+(/tasks/[^"?]+)\?view=(s\d)"', page(f"/tasks/{id}/blame"))

    assert links == [(f"/tasks/{id}/blame", "s1"), (f"/tasks/{id}/blame", "s2")]
    first = page(links[0][0], view="s1")
    assert ("one" in first, " two" in first, "another" in first) == (True, False, False)

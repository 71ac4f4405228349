import json

import pytest

from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually


def test_a_project_keeps_everything_until_told_otherwise(api):
    assert (api.get("")["keep_values"], api.get("")["keep_logs"]) == (None, None)
    changed = api.patch("", {"keep_values": "720h", "keep_logs": "7d"})
    assert (changed["keep_values"], changed["keep_logs"]) == ("30d", "7d")
    assert not api.patch("", {"keep_values": "30d"})["changed"]
    assert api.patch("", {"timezone": "Asia/Tokyo"})["keep_values"] == "30d"
    assert api.patch("", {"keep_values": None})["keep_values"] is None
    assert api.patch("", {"keep_logs": "forever"})["keep_logs"] is None
    assert not api.patch("", {"keep_logs": "for ever"})["changed"]


@pytest.mark.parametrize(("written", "advice"), [(30, "30d"), ("a month", "not a duration")])
def test_an_unclear_retention_is_refused(api, written, advice):
    assert advice in api.patch("", {"keep_values": written}, expect=422)["detail"]


@pytest.mark.parametrize("setting", ["keep_values", "keep_logs"])
def test_in_standard_mode_a_retention_waits_for_a_second_admin(api, setting):
    api.patch("", {"mode": "standard"})
    answer = api.patch("", {setting: "1d"})
    assert answer[setting] is None
    api.new_user("admin").post(f"releases/{answer['release']}/approve")
    assert api.get("")[setting] == "1d"


def test_values_and_logs_expire_unless_something_unfinished_needs_them(start_server, clock):
    api = start_server(clock).admin
    give = shell('echo printed; echo "to=${who}" >> $FLOWLEDGER_OUTPUT', params={"who": ""})
    api.apply("done", {"a": give})
    api.apply("held", {"a": give, "b": shell("echo ${to}", inputs={"to": "a.to"}, after="a")})
    api.run("done", params={"who": "ann"}, reason="a reason")
    api.post("tasks/held.b/freeze")
    held = api.post("workflows/held/run", {"params": {"who": "bob"}})
    api.instance("held.a", "succeeded")
    clock.advance(days=20)
    api.run("done", params={"who": "cy"})
    clock.advance(days=11)

    def has_left(text):
        return text not in json.dumps(api.events()) and all(
            each["state"] == "completed" for each in api.items("erasures")
        )

    api.patch("", {"keep_values": "30d"})
    eventually(lambda: has_left('"ann"'))
    assert not any(map(has_left, ['"bob"', '"cy"', "a reason", "echo printed"]))
    assert api.log("held.a") == "printed\n"
    [erasure] = api.items("erasures")
    assert erasure["reason"] == "The project's keep_values is 30d."

    api.post("tasks/held.b/unfreeze", {"overdue": True})
    api.finished(held["id"])
    assert api.log("held.b") == "bob\n"
    clock.advance(hours=2)
    api.patch("", {"keep_logs": "25d"})
    eventually(lambda: "keep_logs is 25d" in api.log("held.a"))
    assert "erased" in api.instance("held.a")["outputs"]["to"]
    assert (api.log("held.b"), api.log("done.a")) == ("bob\n", "printed\n")
    Cli(api)("audit", "verify")

"""What one project's command causes in another tells that one nothing of the first."""

import json

import pytest

from tests.support.client import shell

DAILY = {"cycle": "day", "at": "02:00"}


@pytest.fixture
def upstream(api):
    user = api.new_project().new_user("developer", "operator")
    user.apply("up", {"load": shell()}, schedule=DAILY)
    return user


@pytest.fixture
def member(api, upstream):
    """Of the downstream project alone, whose edges someone who reads both has made."""
    task, workflow = f"{upstream.project}:up.load", f"{upstream.project}:up"
    tasks = {
        "one": shell(after=[task], inputs={"rows": f"{task}.rows"}),
        "all": shell(after=[{"workflow": workflow}]),
    }
    api.apply("down", tasks, schedule=DAILY)
    return api.new_user("auditor")


def all_it_can_read(member):
    paths = ("history", "tasks", "production", "changes", "instances")
    return json.dumps([member.events(), *map(member.items, paths)])


def test_a_rename_shows_neither_the_new_name_nor_who_made_it(api, upstream, member):
    upstream.post("tasks/up.load/move", {"to": "up.layoffs", "reason": "the merger"})
    upstream.post("workflows/up/rename", {"name": "takeover"})

    seen = all_it_can_read(member)

    assert "task.relinked" in seen
    for hidden in ("layoffs", "takeover", "merger", f'"{upstream.name}"'):
        assert hidden not in seen
    assert not api.post("apply", api.get("workflows/down/export"), submit=True)["changed"]
    for task in ("down.one", "down.all"):
        [edge] = api.get(f"tasks/{task}/graph")["edges"]
        assert edge["upstream"] == f"{upstream.project}:takeover.layoffs"


def test_orphaning_and_mending_are_the_servers_doing(upstream, member):
    upstream.post("tasks/up.load/offline", {"force": True})
    upstream.post("tasks/up.load/submit")

    caused = member.items("history", type="task.orphaned,task.mended")

    assert len(caused) == 4
    assert {(each["actor"], each["token"]) for each in caused} == {("system:server", None)}
    assert f'"{upstream.name}"' not in all_it_can_read(member)

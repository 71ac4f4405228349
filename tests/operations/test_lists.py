from datetime import UTC, datetime, timedelta

import pytest

from commands.tasks import editing
from domain.workflows.definition import TaskEntry
from infra.ledger import fibers
from projections import instance_bounds, instance_search
from tests.support.cli import Cli
from tests.support.client import shell

VIRTUAL = {"type": "virtual"}


@pytest.fixture(scope="module")
def filled(shared_server):
    api = shared_server.admin.new_project()
    api.ana = api.new_user("developer")
    api.put("sources/dw", {"url": "postgresql://u:password@db.invalid/dw"})
    today = datetime.now(UTC).date()
    yearly = {"cycle": "year", "months": [(today.month + 5) % 12 + 1], "days": [1]}
    api.apply(
        "sales",
        {
            "Extract": shell(tags=["pii", "eu"], priority=5, sources=["dw"]),
            "load": shell("false", after=["Extract"]),
            "50_50": VIRTUAL | {"after": ["load"]},
        },
        type="manual",
    )
    api.apply(
        "old",
        {
            "gone": VIRTUAL | {"schedule": {"cycle": "day", "end": "2020-01-01"}},
            "going": VIRTUAL | {"schedule": yearly | {"end": str(today + timedelta(days=5))}},
        },
    )
    api.apply("lost", {"up": VIRTUAL, "down": VIRTUAL | {"after": ["up"]}}, type="manual")
    api.delete("tasks/lost.up", force=True)
    api.ana.save("idea", {"type": "python"})
    api.post("tasks/old.gone/freeze")
    api.put("baselines/morning", {"tasks": ["old.going"], "by": "08:00"})
    api.runs = [api.run("sales", at=day)["id"] for day in ("2026-01-01", "2026-01-02")]
    return api


def names(api, **query):
    return " ".join(task["name"] for task in api.items("tasks", limit=2, **query))


@pytest.mark.parametrize(
    ("filters", "found"),
    [
        ({"name": "EXTR"}, "Extract"),
        ({"name": "_"}, "50_50"),
        ({"workflow": "old"}, "going gone"),
        ({"type": "shell"}, "Extract load"),
        ({"type": "sql"}, ""),
        ({"engine": "postgresql"}, "Extract"),
        ({"state": "draft"}, "idea"),
        ({"cycle": "day"}, "gone"),
        ({"priority": 5}, "Extract"),
        ({"tag": "eu"}, "Extract"),
        ({"baseline": "morning"}, "going"),
        ({"frozen": True}, "gone"),
        ({"orphaned": True}, "down"),
        ({"expired": True}, "gone"),
        ({"expiring": 7}, "going"),
        ({"expiring": 2}, ""),
        ({"referenced": True}, "Extract load"),
        ({"referenced": False, "workflow": "sales"}, "50_50"),
        ({"expired": False, "workflow": "old"}, "going"),
    ],
)
def test_each_filter_as_a_parameter_and_in_the_search_line(filled, filters, found):
    assert names(filled, **filters) == found
    assert names(filled, q=" ".join(f"{key}:{value}" for key, value in filters.items())) == found


def test_the_search_line_sorts_and_shows_how_it_was_read(filled):
    line = f"not owner:{filled.ana.name} -tag:pii -old sort by task type"

    assert names(filled, q=line) == "load down 50_50"
    assert names(filled, q="sales -priority:10,4 -priority:0") == "Extract"
    assert names(filled, q="sales -type:sql,python,virtual") == "Extract load"
    assert names(filled, q="sales", sort="-priority") == "Extract load 50_50"
    assert names(filled, q=filled.get("tasks/idea")["id"]) == "idea"
    assert filled.get("tasks", q="priority>1", frozen=False)["read_as"]["text"] == (
        "priority is above 1 and not frozen"
    )


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("failed", "load@2 load@1"),
        ("not failed to:2026-01-02 -type:shell", "50_50@1"),
        ("tag:pii sort by time", "Extract@1 Extract@2"),
        ("workflow:sales from:2026-01-02 state:failed,succeeded", "load@2 Extract@2"),
        ("task:sales.load,sales.Extract -task:sales.load referenced", "Extract@2 Extract@1"),
        ("failed succeeded", ""),
        ("frozen", ""),
        ("owner:nobody", ""),
    ],
)
def test_instances_are_filtered_by_their_own_fields_and_their_tasks(filled, line, found):
    items = filled.items("instances", q=line, limit=1)

    assert " ".join(f"{i['task'][6:]}@{i['scheduled_at'][9]}" for i in items) == found


@pytest.mark.parametrize(("most_in_a_set", "rows_walked"), [(0, 1), (100, 1), (100, 100)])
def test_many_tasks_are_matched_as_few_are(filled, monkeypatch, most_in_a_set, rows_walked):
    as_few = filled.items("instances", type="shell")
    monkeypatch.setattr(instance_bounds, "ROWS_WALKED_A_LOOK", rows_walked)
    monkeypatch.setattr(instance_bounds, "MOST_TASKS_LISTED_FIRST", most_in_a_set)

    assert len(as_few) == 4
    assert filled.items("instances", type="shell", limit=3) == as_few


def test_an_instance_that_changes_while_it_is_listed_does_not_end_the_list(api, monkeypatch):
    api.apply("w", {name: VIRTUAL | {"tags": ["x"]} for name in "abc"}, type="manual")
    api.run("w")
    oldest = api.items("instances")[-1]["id"]
    api.post("workflows/w/freeze")
    page = instance_search.merged_page

    def rerun_and_then_page(*given):
        monkeypatch.undo()
        fibers.in_thread(api.post, f"instances/{oldest}/rerun")
        return page(*given)

    monkeypatch.setattr(instance_search, "merged_page", rerun_and_then_page)

    assert len(api.items("instances", tag="x", limit=2)) == 3
    assert api.get(f"instances/{oldest}")["state"] == "frozen"


def test_no_id_reaches_into_another_project(filled, api):
    instance = filled.instance("sales.load")

    assert len(filled.items("instances", q=instance["run"])) == 3
    assert len(filled.items("instances", q=instance["id"])) == 1
    assert api.items("instances", q=instance["id"]) == api.items("instances", tag="pii") == []
    assert api.items("tasks", id=instance["task_id"]) == []
    for id in (instance["run"], instance["task_id"]):
        api.get("instances", q=id, expect=404)


@pytest.mark.parametrize(
    "query", [{"state": "nope"}, {"sort": "owner"}, {"from": "soon"}, {"cursor": "a,b"}]
)
def test_a_bad_parameter_is_refused(filled, query):
    filled.get("instances", expect=422, **query)


def test_a_saved_view_is_shared_narrowed_and_its_owners_to_change(filled):
    ana, other = filled.ana, filled.new_user("operator")
    ana.put("views/mine", {"q": "onwer:ana"}, expect=422)
    ana.put("views/mine", {"q": "type:shell sort:-name"})

    assert not ana.put("views/mine", {"q": "type:shell sort:-name"})["changed"]
    assert names(other, view="mine") == "load Extract"
    assert names(other, view="mine", q="tag:eu") == "Extract"
    other.get("instances", view="mine", expect=422)
    other.delete("views/mine", expect=403)
    filled.new_user("auditor").put("views/theirs", {"q": ""}, expect=403)

    filled.delete("views/mine")
    assert filled.items("views") == []
    other.get("tasks", view="mine", expect=404)
    assert other.put("views/mine", {"list": "instances", "q": "failed"})["owner"] == other.name
    assert len(ana.items("instances", view="mine")) == 2
    other.delete("views/mine")


def test_views_from_the_command_line(filled):
    cli = Cli(filled)
    cli("view", "set", "broken", "failed", "--of", "instances")

    shown = cli("view", "show", "broken", "from:2026-01-02")

    assert shown.out.count("sales.load") == 1
    assert "state is failed and scheduled from 2026-01-02" in shown.err
    assert "old.gone" in cli("task", "list", "frozen cycle:daily").out
    assert "broken" in cli("view", "list").out
    cli("view", "delete", "broken")
    assert cli.json("view", "list")["items"] == []


def test_a_save_of_new_code_leaves_the_facets_alone(world):
    def stored_by():
        return world.sql("SELECT xmin::text FROM task_facets")

    world.apply("w", {"a": shell("echo 1")}, type="manual")
    world.do(editing.put, "default", "w.a", TaskEntry(**shell("echo 2")), "*")
    before = stored_by()

    world.do(editing.put, "default", "w.a", TaskEntry(**shell("echo 3")), "*")
    assert stored_by() == before
    world.do(editing.put, "default", "w.a", TaskEntry(**shell("echo 3", tags=["x"])), "*")
    assert stored_by() != before

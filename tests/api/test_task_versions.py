"""Saving, submitting, comparing, rolling back and locking one task."""

import pytest

from tests.support.client import shell
from tests.support.refusals import nothing_recorded, places

DAILY = {"cycle": "day", "at": "02:00", "start": "2100-01-01"}


def test_the_second_save_from_one_version_is_refused_and_sees_the_first(api):
    ana, ben = api.new_user("developer"), api.new_user("developer")
    ana.put("tasks/t", shell("echo 0"))
    base = {"If-Match": ben.send("GET", "tasks/t").headers["ETag"]}
    ana.put("tasks/t", shell("echo ana"), headers=base)

    with nothing_recorded(api):
        refusal = ben.put("tasks/t", shell("echo ben"), headers=base, expect=412)

    assert refusal["current"] == {
        "version": "s2",
        "author": ana.name,
        "definition": shell("echo ana"),
    }


def test_no_way_of_writing_a_name_gets_round_if_match(api):
    flow = api.apply("w", {"a": shell()})["id"]
    api.put("tasks/t", shell())

    with nothing_recorded(api):
        for name in ("t", ".t", ":t", f"{api.project}:t", "w.a", f"{flow}.a"):
            api.put(f"tasks/{name}", shell("echo again"), expect=428)


def test_a_submit_lists_every_problem_with_its_task_and_field(api):
    api.put("tasks/loose", shell())
    api.put("workflows/w", {"type": "periodic"})
    api.put("tasks/w.a", {"secrets": ["KEY"], "sources": ["db"], "schedule": DAILY})
    api.put("tasks/w.b", shell(" ", after=["loose", "ghost"], resources=["x.csv"]))

    with nothing_recorded(api):
        refusal = api.post("workflows/w/submit", expect=422)

    assert places(refusal) == {
        *(("w.a", field) for field in ("type", "secrets", "sources")),
        *(("w.b", field) for field in ("code", "schedule", "resources", "after.0", "after.1")),
    }


def test_versions_show_author_change_and_status(api):
    ana = api.new_user("developer")
    api.put("tasks/t", shell("echo 1"))
    api.post("tasks/t/submit", {"description": "first"})
    ana.save("t", shell("echo 2"))
    ana.post("tasks/t/submit", {"description": "second"})
    ana.post("tasks/t/rollback", {"version": "v1"})

    shown = [
        (v["version"], v["actor"], v["change"], v["status"], v["description"])
        for v in api.items("tasks/t/versions", limit=2)
    ]
    assert shown == [
        ("s1", "admin", "created", "superseded", None),
        ("v1", "admin", "created", "retired", "first"),
        ("s2", ana.name, "edited", "superseded", None),
        ("v2", ana.name, "edited", "live", "second"),
        ("s3", ana.name, "rolled_back", "current", None),
    ]


def test_an_edited_description_keeps_the_old_one_in_the_history(api):
    api.put("tasks/t", shell())
    api.post("tasks/t/submit", {"description": "frist"})

    api.patch("tasks/t/versions/v1", {"description": "first"})

    assert api.items("tasks/t/versions", kind="submit")[0]["description"] == "first"
    assert api.events(type="task.version_described")[0]["data"]["previous"] == "frist"
    api.patch("tasks/t/versions/v9", {"description": "x"}, expect=404)


def test_any_two_versions_compare(api):
    api.put("tasks/t", shell("a\nb\n", retries=1))
    api.post("tasks/t/submit")
    api.save("t", shell("a\nc\n", timeout="90s"))

    diff = api.get("tasks/t/diff", **{"from": "v1", "to": "s2"})

    assert diff["code"].splitlines()[-3:] == [" a", "-b", "+c"]
    assert diff["properties"] == {
        "retries": {"before": 1, "after": None},
        "timeout": {"before": None, "after": "1m30s"},
    }
    api.get("tasks/t/diff", to="s7", expect=404)


def test_a_rollback_leaves_dependencies_and_production_alone(api):
    api.apply("w", {"a": shell(), "b": shell("echo old", retries=1)})
    api.apply("w", {"a": shell(), "b": shell("echo new", after=["a"])})

    task = api.post("tasks/w.b/rollback", {"version": "v1"})

    assert task["definition"] == shell("echo old", retries=1, after=["a"])
    assert api.get("tasks/w.b", view="production")["definition"]["code"] == "echo new"
    assert api.post("tasks/w.b/submit")["production_version"] == "v3"


def test_a_lock_holds_on_every_route_but_freeze(api):
    ana, ben = api.new_user("developer"), api.new_user("developer", "operator")
    ana.apply("w", {"a": shell(schedule=DAILY)})
    ana.save("w.a", shell("echo draft", schedule=DAILY))
    ana.post("tasks/w.a/lock")
    edits = {
        "tasks/w.a/submit": {},
        "tasks/w.a/rollback": {"version": "s1"},
        "tasks/w.a/owner": {"owner": ben.name},
        "tasks/w.a/move": {"to": "w.b"},
        "tasks/w.a/offline": {},
        "tasks/w.a/lock": {},
        "tasks/w.a/unlock": {},
        "workflows/w/submit": {},
        "workflows/w/remove": {"tasks": ["a"]},
        "workflows/w/offline": {},
        "batches": {"operation": "priority", "priority": 3, "tasks": ["w.a"]},
    }

    with nothing_recorded(api):
        for path, body in edits.items():
            assert ana.name in ben.post(path, body, expect=423)["detail"]
        ben.save("w.a", shell(), expect=423)
        ben.delete("workflows/w", expect=423)
        ben.put("workflows/w/schedule", {"schedule": DAILY, "reset_tasks": True}, expect=423)
        for tasks in ({"a": shell()}, {}):
            ben.post("apply", {"workflow": "w", "tasks": tasks}, force=True, prune=True, expect=423)

    assert ben.post("tasks/w.a/freeze")["frozen"]
    assert ben.post("tasks/w.a/lock", {"take_over": True})["locked_by"] == ben.name
    assert api.events(type="task.locked")[-1]["data"]["taken_from"] == ana.name


def test_a_task_that_production_depends_on_cannot_be_deleted(api):
    api.apply("w", {"a": shell(), "b": shell(after=["a"])})

    with nothing_recorded(api):
        assert "w.b" in api.delete("tasks/w.a", expect=409)["detail"]
        assert "w.b" in api.post("tasks/w.a/offline", expect=409)["detail"]
    api.save("w.b", shell())
    api.delete("tasks/w.a", expect=409)
    api.post("tasks/w.b/submit")
    api.delete("tasks/w.a")

    api.get("tasks/w.a", expect=404)
    assert api.items("tasks/w.a/history")[-1]["type"] == "flowledger.task.deleted"
    assert api.get("tasks/w.a/versions/v1")["definition"] == shell()


@pytest.mark.parametrize("edge", ["up.a", {"workflow": "up"}])
def test_force_leaves_an_orphan_until_its_upstream_is_back(api, edge):
    api.apply("up", {"a": shell()})
    api.apply("down", {"b": shell(after=[edge])})
    api.post("workflows/up/offline", expect=409)

    api.post("workflows/up/offline", {"force": True})
    assert api.get("tasks/down.b")["orphaned"]

    api.post("workflows/up/submit")
    assert not api.get("tasks/down.b")["orphaned"]


def test_allow_reference_false_refuses_other_workflows(api):
    api.apply("up", {"a": shell(allow_reference=False), "b": shell(after=["a"])})

    refusal = api.apply("down", {"c": shell(after=["up.a"])}, expect=422)

    assert "allow_reference" in refusal["detail"]


def test_renames_and_moves_break_no_edge(api):
    api.apply("w", {"a": shell(), "b": shell(after=["a"], inputs={"n": "a.rows"})})
    api.put("workflows/x")

    api.post("tasks/w.a/move", {"to": "x.抽取"})
    api.post("workflows/x/rename", {"name": "y"})

    for view in ("draft", "production"):
        task = api.get("tasks/w.b", view=view)
        assert task["definition"] == shell(after=["y.抽取"], inputs={"n": "y.抽取.rows"})
    assert task["status"] == "submitted"


def test_an_upstream_that_was_named_before_it_existed_is_followed_too(api):
    api.put("tasks/b", shell(after=["a"]))
    api.put("tasks/a", shell())

    api.post("tasks/a/move", {"to": "first"})

    assert api.get("tasks/b")["definition"]["after"] == ["first"]


def test_a_move_needs_a_free_name_in_this_project(api):
    id = api.put("tasks/a", shell())["id"]
    api.put("tasks/b", shell())

    with nothing_recorded(api):
        for to, status in {"b": 409, "default:c": 422, id: 422, "nowhere.a": 404}.items():
            api.post("tasks/a/move", {"to": to}, expect=status)

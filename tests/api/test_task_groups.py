"""Workflows as groups of tasks: membership, shared settings, copies and folders."""

from tests.support.client import shell
from tests.support.refusals import nothing_recorded

DAILY = {"cycle": "day", "at": "02:00", "start": "2100-01-01"}
HOURLY = {"cycle": "hour", "start": "2100-01-01"}
ANY = {"If-Match": "*"}


def in_production(api, workflow):
    """How many tasks a run of it would have."""
    plan = api.post(f"workflows/{workflow}/run", dry_run=True)["plan"]
    return sum(item["kind"] == "instance" for item in plan)


def test_status_follows_settings_and_membership_but_not_tasks(api):
    api.put("tasks/t", shell())
    assert api.put("workflows/w")["status"] == "draft"
    assert api.post("workflows/w/submit")["status"] == "submitted"
    assert api.post("workflows/w/add", {"tasks": ["t"]})["status"] == "modified"
    assert api.post("workflows/w/submit")["submitted_version"] == "v2"

    api.save("w.t", shell("echo 2"))
    api.post("tasks/w.t/submit")

    assert api.get("workflows/w")["status"] == "submitted"
    assert [v["version"] for v in api.items("workflows/w/versions")] == ["v1", "v2"]
    assert api.put("workflows/w", {"params": {"a": 1}}, headers=ANY)["status"] == "modified"
    assert api.get("workflows/w/diff")["properties"] == {
        "params": {"before": None, "after": {"a": "1"}}
    }


def test_a_task_is_in_one_workflow_at_most(api):
    api.apply("w", {"a": shell()})
    api.put("workflows/x")

    api.post("workflows/x/add", {"tasks": ["w.a"]}, expect=409)
    api.post("workflows/w/remove", {"tasks": ["a"]})

    assert api.get("tasks/a")["workflow"] is None
    assert api.post("workflows/x/add", {"tasks": ["a"]})["task_count"] == 1


def test_membership_reaches_production_by_a_submit(api):
    api.apply("w", {"a": shell(), "b": shell()})

    for verb, before, after in (("remove", 2, 1), ("add", 1, 2)):
        api.post(f"workflows/w/{verb}", {"tasks": ["b"]})
        assert in_production(api, "w") == before
        api.post("workflows/w/submit")
        assert in_production(api, "w") == after


def test_a_workflow_that_others_wait_for_cannot_be_emptied(api):
    api.apply("up", {"a": shell()})
    api.apply("down", {"b": shell(after=[{"workflow": "up"}])})
    api.post("workflows/up/remove", {"tasks": ["a"]})

    with nothing_recorded(api):
        for path in ("workflows/up/submit", "tasks/a/submit"):
            assert "down.b" in api.post(path, expect=409)["detail"]
        api.delete("workflows/up", expect=409)


def test_a_parameter_reaches_a_task_when_both_were_submitted(api):
    def pinned():
        return [task["inherited"]["params"]["v"] for task in api.items("tasks")]

    api.apply("w", {"a": shell("echo ${v}"), "b": shell("echo ${v}")}, params={"v": "old"})
    api.put("workflows/w", {"params": {"v": "new"}}, headers=ANY)

    assert not api.post("tasks/w.a/submit")["changed"]
    api.post("workflows/w/submit", {"tasks": []})
    assert pinned() == ["old", "old"]
    api.post("workflows/w/submit", {"tasks": ["a"]})
    assert pinned() == ["new", "old"]
    api.post("workflows/w/submit")
    assert pinned() == ["new", "new"]


def test_a_parameter_that_was_never_submitted_is_refused(api):
    api.apply("w", {"a": shell("echo ${v}")}, params={"v": "1"}, submit=False)

    assert "never submitted" in api.post("tasks/w.a/submit", expect=422)["detail"]


def test_the_unified_schedule_lists_and_resets_own_schedules(api):
    api.apply("w", {"a": shell(), "b": shell(schedule=HOURLY)}, schedule=DAILY)

    for reset, cycles in ((False, ["day", "hour"]), (True, ["day", "day"])):
        answer = api.put("workflows/w/schedule", {"schedule": DAILY, "reset_tasks": reset})
        api.post("workflows/w/submit")
        assert answer["own_schedules"] == ["w.b"]
        assert [t["inherited"]["schedule"]["cycle"] for t in api.items("tasks")] == cycles


def test_type_and_creator_never_change_and_a_stale_save_is_refused(api):
    ana, sender = api.new_user("developer"), api.new_user("sender")
    base = {"If-Match": api.put("workflows/w", {"type": "manual"})["etag"]}

    assert api.post("workflows/w/owners", {"owners": [ana.name]})["owners"] == ["admin", ana.name]

    api.post("workflows/w/owners", {"owners": [sender.name]}, expect=422)
    api.put("workflows/w", {"type": "periodic"}, headers=ANY, expect=409)
    api.put("workflows/w", {"owners": ["admin"]}, headers=base, expect=412)
    api.put("workflows/w", {}, expect=428)
    api.put("workflows/gone", {}, headers=base, expect=412)


def test_a_copy_of_a_workflow_remaps_inner_edges_and_keeps_outer_ones(api):
    api.patch("", {"params": {"env": "prod"}})
    api.apply("up", {"u": shell()})
    tasks = {"a": shell(after=["up.u"], params={"n": "1"}), "b": shell(after=["w.a"])}
    api.apply("w", tasks, params={"region": "eu"})
    api.apply("down", {"d": shell(after=["w.b"])})

    api.post("workflows/w/copy", {"name": "x", "params": {"regoin": "us"}}, expect=422)
    api.post("workflows/w/copy", {"name": "x", "params": {"region": "us", "n": 2, "env": "dev"}})

    copy = api.get("workflows/x/export")
    assert copy["params"] == {"region": "us", "env": "dev"}
    assert copy["tasks"] == {
        "a": shell(after=["up.u"], params={"n": "2"}, owner="admin"),
        "b": shell(after=["a"], owner="admin"),
    }
    assert api.get("tasks/down.d")["definition"]["after"] == ["w.b"]
    assert api.get("tasks/x.a")["production_version"] is None


def test_a_copy_of_a_chain_crosses_workflows_and_keeps_folders(api):
    api.apply("w", {"u": shell(), "a": shell(after=["u"])}, params={"p": "1"})
    api.put("tasks/last", shell(after=["w.a", "w.u"]))
    api.post("tasks/last/move", {"folder": "reports"})

    copies = api.post("tasks/w.a/copy", {"suffix": "2", "params": {"p": "2"}})["items"]

    assert [(t["address"], t["folder"], t["definition"]) for t in copies] == [
        ("w.a2", "", shell(after=["u"], params={"p": "2"})),
        ("last2", "reports", shell(after=["w.a2", "w.u"])),
    ]
    api.post("tasks/w.a/copy", {"suffix": "2"}, expect=409)


def test_a_copy_of_a_chain_follows_an_edge_to_a_whole_workflow(api):
    api.apply("w", {"a": shell(), "other": shell()})
    api.apply("x", {"b": shell(after=[{"workflow": "w"}]), "c": shell(after=["b"])})

    api.post("tasks/w.a/copy", {"suffix": "2"})

    copies = {t["name"] for t in api.items("tasks") if t["name"].endswith("2")}
    assert copies == {"a2", "b2", "c2"}
    assert api.get("tasks/x.b2")["definition"]["after"] == [{"workflow": "w"}]
    assert api.get("tasks/x.c2")["definition"]["after"] == ["b2"]


def test_a_copy_does_not_name_a_task_of_a_hidden_project(api):
    id = api.new_project().put("tasks/merger", shell())["id"]
    ana = api.new_user("developer")
    ana.put("tasks/t", shell(after=[id]))

    assert ana.post("tasks/t/copy")["items"][0]["definition"]["after"] == [id]
    assert "merger" not in ana.post("tasks/t/submit", expect=422)["detail"]


def test_folders_form_a_searchable_tree(api):
    def tree(**query):
        return [(i["folder"], i["kind"], i["name"]) for i in api.items("tree", limit=2, **query)]

    api.apply("sales", {"load": shell()}, folder="finance/daily")
    api.put("scripts/fix.sh", shell(folder="tools"))
    api.put("folders/empty/100_pct")

    assert tree(folder="finance") == [
        ("finance", "folder", "daily"),
        ("finance/daily", "task", "sales.load"),
        ("finance/daily", "workflow", "sales"),
    ]
    assert tree(q="FIX") == [("tools", "script", "fix.sh")]
    assert tree(q="_") == [("empty", "folder", "100_pct")]
    assert "sales" in api.delete("folders/finance", expect=409)["detail"]
    assert "fix.sh" in api.delete("folders/tools", expect=409)["detail"]
    api.put("folders/", expect=422)
    api.delete("folders/empty")
    assert tree(q="empty") == []


def test_a_task_runs_the_script_and_resource_versions_that_it_pinned(api):
    api.put("resources/rates.csv", b"one\n")
    api.put("scripts/show", shell("cat rates.csv"))
    api.apply("w", {"a": {"type": "shell", "script": "show", "resources": ["rates.csv"]}})
    assert not api.put("resources/rates.csv", b"one\n")["changed"]
    assert api.put("resources/rates.csv", b"\xff\0two")["version"] == "v2"
    api.delete("scripts/show")

    api.run("w")

    assert api.log("w.a") == "one\n"
    assert api.send("GET", "resources/rates.csv@v2/content").content == b"\xff\0two"
    assert [v["status"] for v in api.items("resources/rates.csv/versions")] == [
        "superseded",
        "current",
    ]


def test_a_script_runs_alone(api):
    api.put("scripts/hello", {"type": "python", "code": "print('${who}')"})

    run = api.finished(api.post("scripts/hello/run", {"params": {"who": "世界"}})["id"])

    [instance] = api.items("instances", run=run["id"])
    assert api.get(f"instances/{instance['id']}/log") == "世界\n"


def test_a_sql_script_runs_alone_on_its_source_and_in_a_task_on_the_tasks(api, tmp_path):
    api.put("sources/dev", {"url": f"sqlite:///{tmp_path}/dev.db", "development": True})
    api.put("sources/live", {"url": f"sqlite:///{tmp_path}/live.db"})
    script = {"type": "sql", "code": "select file from pragma_database_list"}
    for source, status in ((None, 409), ("live", 403), ("absent", 422)):
        api.put("scripts/where", script | {"source": source})
        api.post("scripts/where/run", expect=status)
    api.put("scripts/where", script | {"source": "dev"})
    api.put("scripts/where", script | {"code": script["code"] + " limit 1"})
    api.apply("w", {"a": {"type": "sql", "script": "where", "source": "live"}})

    for run, file in ((api.post("scripts/where/run"), "dev.db"), (api.run("w"), "live.db")):
        [instance] = api.items("instances", run=api.finished(run["id"])["id"])
        assert api.get(f"instances/{instance['id']}")["outputs"]["file"].endswith(file)

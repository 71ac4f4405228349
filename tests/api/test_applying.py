"""Workflow files: apply, export, and their schema."""

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from domain.kernel.names import normalized
from tests.support.client import shell
from tests.support.refusals import nothing_recorded, places

DAILY = {"cycle": "day", "at": "02:00", "start": "2100-01-01"}


@pytest.mark.parametrize("submit", [False, True])
@pytest.mark.parametrize(
    ("tasks", "place", "says"),
    [
        ({"a": shell(retrys=1)}, (None, "tasks.a.retrys"), "Did you mean 'retries'"),
        ({"a": shell(timeout="soon")}, (None, "tasks.a.timeout"), "not a duration"),
        ({"a.b": shell()}, (None, "tasks.a.b"), "holds '.'"),
        ({"a": {"type": "shell", "file": "a.sh"}}, (None, "tasks.a.file"), "opens no files"),
        ({"load": shell(), "b": shell(after=["laod"])}, ("w.b", "after.0"), "Did you mean 'load'"),
        ({"a": shell(inputs={"n": "b.n"}), "b": shell()}, ("w.a", "inputs.n"), "`after`"),
        ({"a": shell(after=["a"])}, ("w.a", "after"), "loop"),
        ({"a": shell(after=["b"]), "b": shell(after=["a"])}, ("w.b", "after"), "w.b → w.a → w.b"),
    ],
)
def test_a_bad_file_names_the_place_and_changes_nothing(api, submit, tasks, place, says):
    with nothing_recorded(api):
        refusal = api.apply("w", tasks, submit, expect=422)

    assert places(refusal) == {place}
    assert says in refusal["detail"]


def test_a_heap_of_unknown_upstreams_is_named_without_a_search_for_what_each_meant(api):
    tasks = {"load": shell(), "b": shell(after=[f"load{n}" for n in range(21)])}

    messages = [problem["message"] for problem in api.apply("w", tasks, expect=422)["errors"]]

    assert messages == [f"There is no task 'load{n}'." for n in range(21)]


@pytest.mark.parametrize("edge", ["x.b", {"workflow": "x"}])
@pytest.mark.parametrize("submit", [False, True])
def test_a_loop_through_another_workflow_is_refused(api, submit, edge):
    api.apply("w", {"a": shell()}, submit)
    api.apply("x", {"b": shell(after=["w.a"])}, submit)

    with nothing_recorded(api):
        refusal = api.apply("w", {"a": shell(after=[edge])}, submit, expect=422)

    assert "loop" in refusal["detail"]


def test_a_loop_among_other_drafts_is_not_this_files_fault(api):
    api.put("tasks/knot", shell(after=["knot"]))

    assert api.apply("w", {"a": shell(after=["knot"])}, submit=False)["changed"]


def test_a_dry_run_shows_the_plan_and_the_same_file_twice_records_nothing(api):
    api.apply("w", {"a": shell(), "b": shell()})
    file = {"workflow": "w", "tasks": {"a": shell("echo 2"), "c": shell()}}

    with nothing_recorded(api):
        plan = api.post("apply", file, prune=True, dry_run=True)["plan"]
    assert {item["name"]: item["events"] for item in plan if item["kind"] == "task"} == {
        "w.a": ["saved"],
        "w.b": ["taken_offline", "deleted"],
        "w.c": ["created", "saved"],
    }

    assert "w.b" in api.post("apply", file, submit=True)["notes"][0]
    with nothing_recorded(api):
        assert not api.post("apply", file, submit=True)["changed"]


def test_prune_goes_with_the_submit_that_drops_the_edge(api):
    api.apply("w", {"a": shell(), "b": shell(after=["a"])})
    file = {"workflow": "w", "tasks": {"b": shell()}}

    api.post("apply", file, prune=True, expect=409)
    api.post("apply", file, prune=True, submit=True)

    assert [(task["name"], task["orphaned"]) for task in api.items("tasks")] == [("b", False)]


def test_only_force_overwrites_someone_elses_draft(api):
    api.apply("w", {"a": shell()})
    api.new_user("developer").save("w.a", shell("echo unfinished"))
    file = {"workflow": "w", "tasks": {"a": shell()}}

    with nothing_recorded(api):
        api.post("apply", file, expect=409)
        api.post("apply", {"workflow": "w"}, prune=True, expect=409)
    api.post("apply", file, force=True)

    assert api.get("tasks/w.a/versions/s2")["definition"]["code"] == "echo unfinished"


def test_an_offline_task_is_nobodys_draft(api):
    api.new_user("developer").apply("w", {"a": shell()})
    api.post("tasks/w.a/offline")

    assert api.apply("w", {"a": shell("echo 2")})["changed"]


def test_an_editor_gets_the_schema_with_no_token_and_it_takes_short_forms(api):
    schema = api.http.get("/api/v1/schemas/workflow.json").json()
    tasks = {
        "a": shell(tags="daily", timeout="10m", retry_delay=30, memory="1GB", params="x=1; y=2"),
        "b": shell(after="a", params={"n": 1, "on": True}),
        "c": shell(after=["a", {"task": "b", "window": {"unit": "day", "from": -1, "to": -1}}]),
    }
    file = {"workflow": "w", "owners": "admin", "schedule": DAILY, "tasks": tasks}

    api.post("apply", file)
    jsonschema.validate(file, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"workflow": "w", "tasks": {"a": shell(retrys=1)}}, schema)


names = st.one_of(
    st.sampled_from(["销售 日报", "загрузка", "می\u200cخواهم", "बिक्री", "010", "no", "café"]),
    st.text(st.characters(categories=["L", "Nd"]), min_size=1, max_size=8).map(normalized),
)
prose = st.text(st.characters(codec="utf-8", exclude_characters="\0$"), max_size=20)
params = st.dictionaries(st.sampled_from("abc"), prose | st.just("${yyyyMMdd-1d}"))
schedules = st.sampled_from([DAILY, {"cron": "0 0 9 ? * 6L 2099", "timezone": "Asia/Shanghai"}])
task_settings = {
    "type": st.sampled_from(["shell", "python"]),
    "code": prose,
    "description": prose,
    "tags": st.lists(names, max_size=2),
    "params": params,
    "schedule": schedules,
    "retries": st.integers(0, 3),
    "timeout": st.sampled_from(["90s", 0.25, "1d"]),
    "memory": st.sampled_from(["1GB", 4096]),
    "allow_reference": st.booleans(),
}
workflow_settings = {
    "folder": st.lists(names, max_size=2).map("/".join),
    "description": prose,
    "schedule": schedules,
    "params": params,
    "queue": names,
}


@st.composite
def files(draw):
    tasks = {}
    for name in draw(st.lists(names, unique=True, max_size=4)):
        task = draw(st.fixed_dictionaries({}, optional=task_settings))
        if upstreams := [other for other in tasks if draw(st.booleans())]:
            task["after"] = [
                upstreams[0],
                *({"task": u, "if_failed": "pass"} for u in upstreams[1:]),
            ]
            task["inputs"] = {"rows": f"{upstreams[0]}.rows"}
        tasks[name] = task
    required = {"workflow": names, "tasks": st.just(tasks)}
    return draw(st.fixed_dictionaries(required, optional=workflow_settings))


@settings(max_examples=30)
@given(files())
def test_export_then_apply_gives_an_equal_workflow(shared_server, file):
    first, second = (shared_server.admin.new_project() for _ in range(2))
    first.post("apply", file)
    path = f"workflows/{file['workflow']}/export"

    exported = first.get(path)
    second.post("apply", exported)

    assert second.get(path) == exported
    assert not first.post("apply", exported)["changed"]
    assert not second.post("apply", file)["changed"]


@pytest.mark.parametrize("in_composite", [False, True])
def test_only_the_first_of_many_mistakes_get_a_suggestion(api, monkeypatch, in_composite):
    monkeypatch.setattr("domain.reader.MOST_STEPS_FOR_SUGGESTIONS", 10_000)
    tasks = {f"load{n}": shell(after=[f"laod{k}" for k in range(10)]) for n in range(20)}
    tasks = {"all": {"type": "composite", "tasks": tasks}} if in_composite else tasks

    errors = api.apply("w", tasks, expect=422)["errors"]

    suggests = ["Did you mean" in error["message"] for error in errors]
    assert (len(suggests), suggests[0], suggests[-1]) == (200, True, False)

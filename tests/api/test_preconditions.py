"""Requests that say what they expect to find, and are refused if it is otherwise."""

import pytest

from tests.support.client import shell


def based_on(answer):
    return {"If-Match": answer["etag"]}


@pytest.mark.parametrize(("verb", "body"), [("submit", {}), ("rollback", {"version": "s1"})])
def test_a_command_that_names_a_save_is_refused_after_a_later_one(api, verb, body):
    seen = api.save("t", shell("echo seen"))
    unseen = api.new_user("developer").save("t", shell("echo unseen"))
    refusal = api.post(f"tasks/t/{verb}", body, headers=based_on(seen), expect=412)
    assert refusal["current"]["version"] == "s2"
    assert api.post(f"tasks/t/{verb}", body, headers=based_on(unseen))["changed"]


@pytest.mark.parametrize(
    "change",
    [
        lambda api: api.save("w.a", shell("echo unseen")),
        lambda api: api.save("w.new", shell()),
        lambda api: api.post("workflows/w/add", {"tasks": ["alone"]}),
        lambda api: api.put("workflows/w", {"params": {"a": "1"}}, headers={"If-Match": "*"}),
    ],
)
def test_a_workflow_is_submitted_only_as_it_was_seen(api, change):
    api.save("alone", shell())
    seen = api.apply("w", {"a": shell()}, submit=False)["position"]
    later = change(api)["position"]
    api.post("workflows/w/submit", {"unchanged_since": seen}, expect=412)
    api.save("elsewhere", shell())
    assert api.post("workflows/w/submit", {"unchanged_since": later})["production_version"] == "v1"


def test_a_batch_refuses_the_tasks_that_were_saved_since(api):
    seen = api.apply("w", {"a": shell(), "b": shell()}, submit=False)["position"]
    api.save("w.b", shell("echo unseen"))
    batch = {"operation": "submit", "tasks": ["w.a", "w.b"], "unchanged_since": seen}
    assert [each["task"] for each in api.post("batches", batch, expect=412)["errors"]] == ["w.b"]
    items = api.post("batches", batch | {"atomic": False})["items"]
    assert [each["outcome"] for each in items] == ["changed", "refused"]


def test_a_save_follows_the_renames_that_its_author_has_not_seen(api):
    written = shell(after=["a", "b"], inputs={"rows": "w.a.count"})
    api.apply("w", {"a": shell(), "b": shell(), "c": written}, submit=False)
    read = api.get("tasks/w.c")
    for old, new in [("a", "tmp"), ("b", "a"), ("tmp", "z")]:
        api.post(f"tasks/w.{old}/move", {"to": f"w.{new}"})
    followed = {"after": ["z", "a"], "inputs": {"rows": "z.count"}}

    assert not api.put("tasks/w.c", written, headers=based_on(read))["changed"]
    saved = api.put("tasks/w.c", written | {"code": "echo 2"}, headers=based_on(read))
    assert saved["definition"] == shell("echo 2", **followed)
    # The bare version stands for the text as it was sent.
    saved = api.put("tasks/w.c", written | {"code": "echo 3"}, headers={"If-Match": "s2"})
    assert saved["definition"] == shell("echo 3", **followed)
    # Whoever has seen the renames means today's names.
    assert api.put("tasks/w.c", shell(after=["a"]), headers=based_on(saved))["definition"] == shell(
        after=["a"]
    )

"""One operation over a selection of tasks."""

import pytest

from commands.batches import operations
from tests.support.client import shell
from tests.support.refusals import nothing_recorded

DAILY = {"cycle": "day", "at": "02:00"}


def batch(api, operation, tasks=("w.a", "w.b"), expect=200, **arguments):
    return api.post("batches", {"operation": operation, "tasks": tasks, **arguments}, expect=expect)


def outcomes(answer):
    return {item["task"]: item["outcome"] for item in answer["items"]}


def test_a_previewed_rerun_leaves_no_entry_and_a_batch_freeze_leaves_two(api):
    api.apply("w", {"a": shell(), "b": shell()})
    api.run("w")
    ops = api.new_user("operator")

    with nothing_recorded(api):
        assert ops.post(f"instances/{api.instance('w.a')['id']}/rerun", dry_run=True)["plan"]
    record = batch(ops, "freeze", reason="vendor outage")

    entries = api.items("history", batch=record["batch"], type="task.frozen", order="oldest")
    assert [(e["name"], e["actor"], e["time"], e["reason"]) for e in entries] == [
        (name, ops.name, record["time"], "vendor outage") for name in ("w.a", "w.b")
    ]
    assert api.items("history", batch=record["id"], type="task.frozen", order="oldest") == entries
    assert api.get(f"batches/{record['id']}")["items"] == record["items"]
    assert set(outcomes(batch(ops, "unfreeze")).values()) == {"changed"}


def test_each_edit_saves_a_draft_and_a_repeat_records_nothing(api):
    first = shell(after=["old"], params={"x": "1", "y": "1"}, tags=["t1"], sources=["s1", "s2"])
    api.apply("w", {"old": shell(), "new": shell(), "a": first, "b": first}, submit=False)
    ana = api.new_user("developer")
    edits = {
        "source": {"source": "s3", "replaces": "s1"},
        "dependencies": {"add": ["w.new"], "remove": ["w.old"]},
        "schedule": {"schedule": DAILY},
        "priority": {"priority": 5},
        "params": {"params": {"x": "2"}, "remove": ["y"]},
        "tags": {"add": ["t2"], "remove": ["t1"]},
        "resource_group": {"resource_group": "big"},
        "owner": {"owner": ana.name},
    }

    for operation, arguments in edits.items():
        assert batch(api, operation, **arguments)["counts"] == {"changed": 2}
        with nothing_recorded(api):
            assert set(outcomes(batch(api, operation, **arguments)).values()) == {"unchanged"}

    assert api.get("workflows/w/export")["tasks"]["b"] == shell(
        after=["w.new"],
        params={"x": "2"},
        tags=["t2"],
        sources=["s3", "s2"],
        schedule=DAILY,
        priority=5,
        resource_group="big",
        owner=ana.name,
    )
    assert len(api.items("batches")) == len(edits)


def test_a_batch_is_all_or_nothing_unless_told_otherwise(api):
    api.apply("w", {"a": shell(), "b": shell()})
    api.new_user("developer").post("tasks/w.b/lock")

    with nothing_recorded(api):
        refusal = batch(api, "priority", priority=1, expect=423)
        batch(api, "delete", ["w.a", "w.ghost"], expect=404)
    answer = batch(api, "delete", ["w.a", "w.b", "w.ghost"], atomic=False)

    assert refusal["detail"].startswith("w.b is locked by ")
    assert outcomes(answer) == {"w.a": "changed", "w.b": "refused", "w.ghost": "refused"}


def test_a_refusal_carries_along_a_chain_in_one_pass(api, monkeypatch):
    passes = []
    for name in ("submit_all", "withdraw_all"):
        real = getattr(operations, name)
        monkeypatch.setattr(operations, name, lambda *a, real=real: passes.append(1) or real(*a))
    chain = {f"t{n}": shell(after=[f"t{n - 1}"]) for n in range(1, 10)}
    api.apply("w", {"t0": {}, **chain, "free": shell()}, submit=False)
    selection = [task["address"] for task in api.items("tasks")]

    assert batch(api, "submit", selection, atomic=False)["counts"] == {"changed": 1, "refused": 10}
    assert len(passes) == 3  # the first is undone, for the checks of code to run

    api.apply("w", {"t0": shell(), **chain, "outside": shell(after=["t9"])})
    assert batch(api, "delete", selection, atomic=False)["counts"] == {"changed": 1, "refused": 10}
    assert len(passes) == 3 + 2


@pytest.mark.parametrize("key", ["add", "remove"])
def test_a_batch_of_too_many_edges_is_refused_before_any_is_made(api, key):
    api.apply("w", {f"t{n}": shell() for n in range(51)}, submit=False)
    batch = {"operation": "dependencies", "tasks": [f"w.t{n}" for n in range(51)]}

    refusal = api.post("batches", batch | {key: [f"up{n}" for n in range(10_000)]}, expect=413)

    assert "fewer tasks" in refusal["detail"]

"""One task's work is bounded, and it alone pays for going past the bound."""

import pytest

from commands.instances import faults, freezing, operating, placing
from commands.projects.settings import create
from commands.triggers.defining import define
from commands.work import MOST_STEPS
from commands.workflows.applying import apply
from domain.access.actors import WORKER
from domain.instances.decisions import Report
from domain.kernel.errors import Invalid, TooLarge
from domain.submission import production_graph
from domain.triggers.trigger import TriggerSet
from domain.workflows.definition import WorkflowFile
from infra.ledger import batch
from infra.server.execution.attempts import record
from tests.support.client import shell
from tests.support.scheduling import HOURLY, backfill, daily, instance_at, ran, states

EACH_MINUTE = {"cron": "* * * * *"}
MONTH = {"unit": "day", "from": -30, "to": -1}
THREE = {name: shell() for name in "abc"}
TOO_WIDE = {
    "one edge": [{"workflow": "up", "window": MONTH}],
    "three edges": [{"task": f"up.{name}", "window": MONTH} for name in THREE],
}


def after(edges):
    return {"d": shell(after=edges)}


@pytest.mark.parametrize("edges", TOO_WIDE.values(), ids=TOO_WIDE)
def test_submit_counts_all_of_a_tasks_windows_together(world, edges):
    world.apply("up", THREE, schedule=EACH_MINUTE)

    with pytest.raises(Invalid, match=r"down.d, after.\d: The window holds more than 100,000"):
        world.apply("down", after(edges), schedule=daily("00:01"))


def test_submit_counts_windows_that_are_no_ranges(world):
    world.apply("up", {"a": shell(), "b": shell()}, schedule={"cron": "* * * * * ?"})

    with pytest.raises(Invalid, match="more than 100,000"):
        world.apply("down", after([{"workflow": "up"}]), schedule=daily("00:01"))


@pytest.mark.parametrize("edges", TOO_WIDE.values(), ids=TOO_WIDE)
@pytest.mark.slow
def test_a_stored_window_that_is_too_wide_fails_its_own_instance(world, monkeypatch, edges):
    world.apply("up", THREE, schedule=EACH_MINUTE)
    monkeypatch.setattr(production_graph, "MAX_EXPECTED_TICKS", 10**9)
    world.apply("down", after(edges), schedule=daily("00:01"))

    world.go_to("2027-01-04T00:01:00Z")

    failed = instance_at(world, "down.d", "04 00:01")
    assert failed.state == "failed"
    assert "more than 100,000 upstream instances" in failed.message
    assert len(ran(world)) == 3


def test_a_command_over_its_budget_is_refused_and_leaves_nothing(world, monkeypatch):
    monkeypatch.setattr(batch, "MOST_STEPS", 1000)
    head = world.ledger.head()

    with pytest.raises(TooLarge, match="limit for one command"):
        world.apply("w", {f"t{n}": shell() for n in range(30)})

    assert world.ledger.head() == head
    world.apply("w", {"a": shell()})


def test_an_instance_that_costs_too_much_to_place_fails_alone(world, monkeypatch):
    day = {"unit": "day", "from": -1, "to": -1}
    world.apply("up", {"a": shell()}, schedule=EACH_MINUTE)
    world.apply("down", after([{"task": "up.a", "window": day}]), schedule=daily("00:01"))
    monkeypatch.setattr(placing, "STEPS_TO_PLACE_ONE", 1000)

    world.go_to("2027-01-04T00:02:00Z")

    assert instance_at(world, "down.d", "04 00:01").message == faults.TOO_MUCH_WORK
    assert ran(world) == ["up.a 04 00:01", "up.a 04 00:02"]


def test_a_command_that_has_done_much_leaves_placing_to_the_clock(world, monkeypatch):
    tasks = {"a": shell()} | {f"t{n}": shell(after=["a"]) for n in range(20)}
    world.apply("w", tasks, schedule=HOURLY)
    world.go_to("2027-01-04T01:00:00Z")
    [first] = world.start()
    with monkeypatch.context() as patched:
        patched.setattr(placing, "STEPS_BEFORE_PUTTING_OFF", 200)
        world.finish(first)
    assert {view["waiting_for"] for view in world.instances()} == {None, "slot", "turn"}

    world.go_to("2027-01-04T01:00:00Z")

    assert len(ran(world)) == 20


@pytest.mark.parametrize("kind", ["shell", "virtual"])
def test_an_ending_that_starts_too_much_fails_its_own_instance(world, monkeypatch, kind):
    world.do(define, "default", TriggerSet(trigger="go", cycle="day"))
    world.apply("big", {f"t{n}": shell() for n in range(40)}, listens=["go"])
    emitting = {"type": kind, "emits": ["go"]} | ({"code": "true"} if kind == "shell" else {})
    world.apply("w", {"a": emitting, "b": shell()}, schedule=HOURLY)
    world.go_to("2027-01-04T01:00:00Z")
    monkeypatch.setattr(faults, "MOST_STEPS", 800)

    for started in world.start():
        world.do(record, started.instance.id, Report(1, "succeeded"), actor=WORKER)

    assert faults.TOO_MUCH_WORK in instance_at(world, "w.a", "04 01:00").message
    assert states(world, "w.a") == {"04 01:00": "failed"}
    assert states(world, "w.b") == {"04 01:00": "succeeded"}
    assert not world.instances("big.t0")


def test_an_ending_wakes_only_those_in_other_projects_who_wait_for_it(world):
    world.do(create, "other")
    world.apply("up", {"a": shell()}, project="other", schedule=EACH_MINUTE)
    world.apply("down", after(["other:up.a"]), schedule=EACH_MINUTE)
    world.go_to("2027-01-04T01:00:00Z")
    upstreams = world.start()

    def end(work, instance):
        record(work, instance.id, Report(1, "succeeded"))
        return work.spent

    steps = [world.do(end, each.instance, actor=WORKER) for each in upstreams]

    assert max(steps) < 150  # placing all sixty takes over a thousand
    assert {view["waiting_for"] for view in world.instances("down.d")} == {"slot"}
    assert not world.sql("SELECT FROM attachments WHERE key LIKE 'waiters/%/%'")


@pytest.mark.parametrize("has_notes", [True, False], ids=["noted", "upgraded"])
def test_all_who_wait_for_one_slot_of_another_project_are_woken(world, has_notes):
    world.do(create, "other")
    world.apply("up", {"a": shell()}, project="other", schedule=HOURLY)
    tasks = {f"t{n}": shell(after=["other:up.a"]) for n in range(105)}
    world.apply("down", tasks, schedule=HOURLY)
    world.go_to("2027-01-04T01:00:00Z")
    [upstream] = world.start()
    if not has_notes:
        world.sql("DELETE FROM attachments WHERE key LIKE 'waiters/%' RETURNING key")

    world.finish(upstream)

    assert [view["waiting_for"] for view in world.instances()].count("slot") == 105


def test_the_largest_commands_stay_within_the_budget(world):
    def steps(handler, *arguments, **options):
        def counted(work):
            handler(work, "default", *arguments, **options)
            work.settle()
            return work.spent

        return world.do(counted)

    # Edges and tasks in the proportion of the largest file: 500,000 values, 12,000 tasks.
    names = [f"t{n}" for n in range(120)]
    tasks = {name: shell(after=names[max(0, n - 48) : n]) for n, name in enumerate(names)}
    file = WorkflowFile(workflow="w", tasks=tasks, schedule=daily("02:00"))
    assert steps(apply, file, submit=True) / 120 * 12_000 < MOST_STEPS

    backfill(world, "2026-12-01", "2026-12-01", workflow="w")
    world.go_to(world.clock.now)
    assert steps(freezing.freeze_workflow, "w") / 120 * 250_000 < MOST_STEPS
    assert steps(freezing.unfreeze_workflow, "w", overdue=True) / 120 * 250_000 < MOST_STEPS
    ids = [view["id"] for view in world.instances()]
    assert steps(operating.kill, ids) / 120 * 10_000 < MOST_STEPS
    assert steps(operating.rerun, ids, downstream=True) / 120 * 10_000 < MOST_STEPS

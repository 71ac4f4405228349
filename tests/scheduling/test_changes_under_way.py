"""Production changes while instances of the old version are still waiting."""

import pytest

from commands.instances import operating
from domain.kernel.errors import Conflict
from tests.support.client import shell
from tests.support.scheduling import backfill, calendar, daily, generate, instance_at, ran

CHAIN = {"a": shell(), "b": shell(after=["a"])}
REVERSED = {"a": shell(after=["b"]), "b": shell()}


def at_own_times(tasks):
    times = {"a": "09:00", "b": "02:00"}
    return {name: task | {"schedule": daily(times[name])} for name, task in tasks.items()}


@pytest.mark.parametrize("generation", ["at_tick", "day_ahead"])
@pytest.mark.parametrize(
    ("before", "after"), [([], ["03:00"]), (["03:00"], ["04:00"]), (["03:00"], ["02:00"])]
)
def test_a_backfill_keeps_the_schedule_that_it_was_planned_with(world, generation, before, after):
    generate(world, generation)
    for at in ["02:00", *before]:
        world.apply("w", CHAIN, schedule=daily(at))
        world.go_to("2027-01-04T00:01:00Z")
    backfill(world, "2027-01-01", "2027-01-01", workflow="w")

    for later in after:
        world.apply("w", CHAIN, schedule=daily(later))

    assert ran(world) == [f"w.a 01 {at}", f"w.b 01 {at}"]


def test_a_backfill_keeps_the_calendar_that_it_was_planned_with(world):
    generate(world, "day_ahead")
    calendar(world, "open", skip=["2027-01-01"])
    tasks = CHAIN | {"a": shell(schedule=daily("02:00", calendar="open"))}
    tasks["b"] = shell(after=[{"task": "a", "window": {"unit": "day", "from": -1, "to": 0}}])
    world.apply("w", tasks, schedule=daily("02:00"))
    world.go_to("2027-01-04T00:01:00Z")
    backfill(world, "2027-01-01", "2027-01-02", workflow="w", missing_upstream="ignore")

    world.go_to("2027-01-04T00:02:00Z")
    calendar(world, "open", skip=[])

    assert sorted(ran(world)) == ["w.a 02 02:00", "w.b 01 02:00", "w.b 02 02:00"]


@pytest.mark.parametrize("steps", [[REVERSED], [{"a": shell(), "b": shell()}, REVERSED]])
def test_an_edge_is_reversed_under_an_instance_that_waits_along_it(world, steps):
    world.apply("w", at_own_times(CHAIN), schedule=daily("00:00"))
    world.go_to("2027-01-04T05:00:00Z")

    for tasks in steps:
        world.apply("w", at_own_times(tasks), schedule=daily("00:00"))
    world.go_to("2027-01-04T09:00:00Z")

    assert ran(world) == ["w.b 04 02:00", "w.a 04 09:00"]


def test_instances_that_agree_on_the_old_order_keep_it(world):
    generate(world, "day_ahead")
    world.apply("w", at_own_times(CHAIN), schedule=daily("00:00"))
    world.go_to("2027-01-04T05:00:00Z")

    world.apply("w", at_own_times(REVERSED), schedule=daily("00:00"))
    world.go_to("2027-01-04T09:00:00Z")

    assert ran(world) == ["w.a 04 09:00", "w.b 04 02:00"]


def test_a_rerun_does_not_set_two_versions_waiting_for_each_other(world):
    world.apply("w", CHAIN, schedule=daily("02:00"))
    world.go_to("2027-01-04T02:00:00Z")
    ran(world, failing=["w.a 04 02:00"])
    world.apply("w", REVERSED, schedule=daily("02:00"))
    a = instance_at(world, "w.a", "04 02:00").id

    world.do(operating.rerun, "default", [a], "latest")
    assert ran(world) == ["w.b 04 02:00", "w.a 04 02:00"]


def test_a_rerun_of_the_original_is_refused_if_it_would_wait_for_ever(world):
    world.apply("w", CHAIN, schedule=daily("02:00"))
    world.go_to("2027-01-04T02:00:00Z")
    a, b = (instance_at(world, task, "04 02:00").id for task in ("w.a", "w.b"))
    world.do(operating.kill, "default", [a, b])
    world.apply("w", REVERSED, schedule=daily("02:00"))
    world.do(operating.rerun, "default", [a], "latest")

    with pytest.raises(Conflict, match="Rerun it as latest"):
        world.do(operating.rerun, "default", [b], "original")

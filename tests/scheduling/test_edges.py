"""What an instance waits for, and what wakes it."""

from unittest.mock import Mock

import pytest

from commands.instances import operating
from commands.projects.settings import create
from domain.instances.waits import Wait
from domain.kernel.errors import Conflict
from domain.scheduling import needs
from tests.support.client import shell
from tests.support.scheduling import HOURLY, backfill, calendar, daily, instance_at, ran, states


def after(task, **edge):
    return shell(after=[{"task": task, **edge}])


def succeed(world, task, when, project="default"):
    world.do(operating.mark_succeeded, project, [instance_at(world, task, when).id])


@pytest.mark.parametrize("window", ["overlap", "latest"])
def test_ticks_decide_and_not_the_order_of_ending(world, window):
    world.apply("up", {"a": shell()}, schedule={"cycle": "hour", "every": 2})
    schedule = {"cycle": "hour", "every": 2, "minute": 10, "start": "2027-01-04 04:00"}
    world.apply("down", {"b": after("up.a", window=window)}, schedule=schedule)
    world.go_to("2027-01-04T04:00:00Z")
    two, four = world.start()
    world.go_to("2027-01-04T04:02:00Z")
    world.finish(four, "error")
    world.go_to("2027-01-04T04:08:00Z")
    world.finish(two)

    world.go_to("2027-01-04T04:10:00Z")

    assert ran(world) == []
    assert states(world, "down.b") == {"04 04:10": "waiting"}


def test_a_tick_from_before_going_live_blocks_until_a_backfill_has_run_it(world):
    world.apply("up", {"a": shell()}, schedule=daily("00:00"))
    tasks = {"b": after("up.a"), "c": after("up.a", if_missing="pass")}
    world.apply("down", tasks | {"d": after("up.a", window="previous")}, schedule=daily("09:00"))
    world.go_to("2027-01-04T09:00:00Z")
    assert ran(world) == ["down.c 04 09:00", "down.d 04 09:00"]
    assert instance_at(world, "down.b", "04 09:00").waiting_for == "missing"

    backfill(world, "2027-01-04", "2027-01-04", tasks=["up.a"])

    assert ran(world) == ["up.a 04 00:00", "down.b 04 09:00"]


def test_a_backfill_that_ran_before_its_tick_does_not_count(world):
    world.apply("up", {"a": shell()}, schedule=daily("19:00"))
    world.apply("down", {"b": after("up.a")}, schedule=daily("09:00"))
    backfill(world, "2027-01-04", "2027-01-04", tasks=["up.a"])
    world.go_to("2027-01-04T09:00:00Z")
    assert ran(world) == ["up.a 04 19:00"]

    world.go_to("2027-01-04T19:00:00Z")

    assert ran(world) == ["up.a 04 19:00", "down.b 04 09:00"]


def test_the_newest_instance_of_a_tick_decides(world):
    world.apply("up", {"a": shell()}, schedule=daily("02:00"))
    world.apply("down", {"b": after("up.a")}, schedule=daily("09:00"))
    world.go_to("2027-01-04T03:00:00Z")
    ran(world)
    backfill(world, "2027-01-04", "2027-01-04", tasks=["up.a"])
    ran(world, failing=["up.a 04 02:00"])

    world.go_to("2027-01-04T09:00:00Z")

    assert ran(world) == []


def test_a_clean_up_runs_after_a_failure_further_up(world):
    tasks = {"a": shell(), "b": after("a"), "tidy": after("b", if_failed="pass")}
    world.apply("w", tasks, schedule=daily("02:00"))
    world.go_to("2027-01-04T02:00:00Z")

    assert ran(world, failing=["w.a 04 02:00"]) == ["w.a 04 02:00", "w.tidy 04 02:00"]


def test_an_expired_upstream_blocks_until_its_range_is_extended(world):
    world.apply("up", {"a": shell()}, schedule=daily("19:00", end="2027-01-03"))
    world.apply("down", {"b": after("up.a")}, schedule=daily("09:00"))
    world.go_to("2027-01-04T09:00:00Z")
    assert instance_at(world, "down.b", "04 09:00").waiting_for == "expired"

    world.apply("up", {"a": shell()}, schedule=daily("19:00"))
    world.go_to("2027-01-04T19:00:00Z")

    assert ran(world) == ["up.a 04 19:00", "down.b 04 09:00"]


def test_a_waiting_instance_follows_its_upstreams_new_schedule(world):
    world.apply("up", {"a": shell()}, schedule={"cycle": "week", "days": ["mon"], "at": "02:00"})
    world.apply("down", {"b": after("up.a")}, schedule=daily("09:00", start="2027-01-06"))
    world.go_to("2027-01-06T09:00:00Z")
    ran(world, failing=["up.a 04 02:00"])

    world.apply("up", {"a": shell()}, schedule=daily("19:00"))
    world.go_to("2027-01-06T19:00:00Z")

    assert ran(world) == ["up.a 06 19:00", "down.b 06 09:00"]


def test_a_queued_instance_is_checked_against_the_new_schedule_before_it_starts(world):
    world.apply("up", {"a": shell()}, schedule=daily("02:00"))
    world.apply("down", {"b": after("up.a")}, schedule=daily("09:00"))
    world.go_to("2027-01-04T02:00:00Z")
    ran(world)
    world.go_to("2027-01-04T09:00:00Z")

    world.apply("up", {"a": shell()}, schedule=daily("19:00"))

    assert ran(world) == []
    world.go_to("2027-01-04T19:00:00Z")
    assert ran(world) == ["up.a 04 19:00", "down.b 04 09:00"]


def test_a_calendar_edit_frees_one_that_waits_for_a_later_day(world):
    calendar(world, "days", skip=[])
    world.apply("up", {"a": shell()}, schedule=daily("02:00", calendar="days"))
    window = {"unit": "day", "from": 2, "to": 2}
    world.apply("down", {"b": after("up.a", window=window)}, schedule=daily("01:00"))
    world.go_to("2027-01-04T01:00:00Z")
    assert ran(world) == []

    calendar(world, "days", skip=["2027-01-06"])

    assert ran(world) == ["down.b 04 01:00"]


def test_ordered_looks_past_skipped_ticks_to_the_last_instance(world):
    world.apply("w", {"a": shell(self_dependency="ordered", catch_up="none")}, schedule=HOURLY)
    world.go_to("2027-01-04T01:00:00Z")
    ran(world, failing=["w.a 04 01:00"])
    for moment in ("04:30", "07:30", "08:00"):
        world.go_to(f"2027-01-04T{moment}:00Z")
    assert ran(world) == []

    succeed(world, "w.a", "04 01:00")

    assert ran(world) == ["w.a 04 08:00"]


def test_a_serial_instance_that_waits_holds_no_turn(world):
    world.apply("up", {"a": shell()}, schedule=HOURLY)
    world.apply("down", {"b": shell(after=["up.a"], self_dependency="serial")}, schedule=HOURLY)
    world.go_to("2027-01-04T03:00:00Z")
    for assignment in world.start():
        world.finish(assignment, "error" if assignment.moment.at.hour == 1 else "succeeded")

    assert [each.moment.at.hour for each in world.start()] == [2]


def test_an_edge_to_a_workflow_waits_for_all_its_tasks(world):
    world.apply("up", {"a": shell(), "b": shell(schedule=daily("05:00"))}, schedule=daily("02:00"))
    world.apply("down", {"c": shell(after=[{"workflow": "up"}])}, schedule=daily("01:00"))
    world.go_to("2027-01-04T04:00:00Z")
    assert ran(world) == ["up.a 04 02:00"]

    world.go_to("2027-01-04T05:00:00Z")

    assert ran(world) == ["up.b 04 05:00", "down.c 04 01:00"]


def test_workflow_self_dependency_holds_every_task_for_one_search(world, monkeypatch):
    tasks = {f"t{n:02}": shell() for n in range(30)}
    world.apply("w", tasks, schedule=daily("02:00"), self_dependency=True)
    world.go_to("2027-01-04T02:00:00Z")
    assert len(ran(world, failing=["w.t00 04 02:00"])) == 30
    windows, real = [], needs.expected_ticks
    monkeypatch.setattr(needs, "expected_ticks", lambda *w: windows.append(w) or real(*w))

    world.go_to("2027-01-05T02:00:00Z")

    assert len(windows) < 3 * 30
    assert ran(world) == []
    succeed(world, "w.t00", "04 02:00")
    assert len(ran(world)) == 30


def test_an_input_is_this_periods_even_where_the_last_is_waited_for_too(world):
    both = ["a", {"task": "a", "window": "previous"}]
    tasks = {"a": shell(), "b": shell(after=both, inputs={"n": "a.n"})}
    world.apply("w", tasks, schedule=daily("02:00"), self_dependency=True)

    for day in ("04", "05"):
        world.go_to(f"2027-01-{day}T02:00:00Z")
        [a] = world.start()
        world.finish(a, outputs={"n": day})
        [b] = world.start()
        world.finish(b)
        assert b.params["n"] == day


def test_a_backfill_rests_on_the_real_instance_just_before_its_range(world):
    tasks = {"a": after("a", window="previous")}
    world.apply("w", tasks, schedule=daily("02:00"))
    world.go_to("2027-01-05T12:00:00Z")
    ran(world)
    world.apply("w", tasks, schedule=daily("03:00"))

    backfill(world, "2027-01-05", "2027-01-06", tasks=["w.a"], order="newest_first")

    assert ran(world) == ["w.a 05 03:00", "w.a 06 03:00"]


def test_a_backfill_is_refused_if_the_tick_before_it_was_skipped(world):
    task = after("a", window="previous") | {"catch_up": "none"}
    world.apply("w", {"a": task}, schedule=daily("02:00"))
    world.go_to("2027-01-05T12:00:00Z")

    with pytest.raises(Conflict, match="a at 2027-01-04T02:00:00Z"):
        backfill(world, "2027-01-05", "2027-01-05", tasks=["w.a"])


def test_a_backfill_outlives_a_change_of_schedule(world):
    tasks = {"a": shell(), "b": after("a")}
    world.apply("w", tasks, schedule=daily("02:00"))
    backfill(world, "2027-01-01", "2027-01-01", workflow="w")
    world.clock.advance(minutes=1)

    world.apply("w", tasks, schedule=daily("03:00"))

    assert ran(world) == ["w.a 01 02:00", "w.b 01 02:00"]


@pytest.mark.parametrize("edge", [{"task": "other:up.a"}, {"workflow": "other:up"}])
def test_a_wait_on_another_project_records_only_its_edge(world, edge):
    world.do(create, "other")
    schedule = {"cron": "17 3,4 * * *"}
    world.apply("up", {"a": shell(), "b": shell()}, project="other", schedule=schedule)
    world.apply("down", {"c": shell(after=[edge])}, schedule=daily("01:00"))
    world.go_to("2027-01-04T01:00:00Z")
    waiting = instance_at(world, "down.c", "04 01:00")
    [named] = world.do(lambda work: needs.version_of(work, waiting)).links.values()
    assert waiting.waits_for == Wait(cause="other_project", on="other_projects", upstream_id=named)

    world.go_to("2027-01-04T03:17:00Z")
    assert len(ran(world)) == 2
    assert instance_at(world, "down.c", "04 01:00") == waiting
    world.go_to("2027-01-04T04:17:00Z")
    assert ran(world)[-1] == "down.c 04 01:00"


def test_a_start_works_out_one_window_for_a_whole_workflow(world, monkeypatch):
    tasks = {f"t{n}": shell() for n in range(12)}
    world.apply("w", tasks, schedule=HOURLY, self_dependency=True)
    world.go_to("2027-01-04T01:00:00Z")
    ran(world)
    world.go_to("2027-01-04T02:00:00Z")
    monkeypatch.setattr(needs, "expected_ticks", counted := Mock(wraps=needs.expected_ticks))

    assert len(world.start()) == counted.call_count == len(tasks)

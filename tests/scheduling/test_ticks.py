"""Each tick makes one instance, through resubmits, outages, freezes, calendars and faults."""

import pytest

from commands.instances import ticks
from commands.instances.freezing import freeze_task, unfreeze_task
from commands.tasks.withdrawing import withdraw
from domain.kernel.errors import Unavailable
from domain.scheduling import needs
from tests.support.client import shell
from tests.support.scheduling import (
    HOURLY,
    backfill,
    calendar,
    daily,
    generate,
    instance_at,
    ran,
    states,
)


def test_a_version_that_goes_live_at_a_tick_makes_no_second_instance(world):
    world.apply("w", {"a": shell("echo 1")}, schedule={"cron": "0 * * * *", "start": "2020-01-01"})
    world.clock.set("2027-01-04T01:00:00Z")
    world.apply("w", {"a": shell("echo 2")}, schedule={"cron": "0 * * * *"})
    world.go_to("2027-01-04T01:00:00Z")
    world.apply("w", {"a": shell("echo 3")}, schedule={"cron": "0 * * * *"})
    world.restart()
    world.go_to("2027-01-04T01:59:59Z")

    assert states(world, "w.a") == {"04 01:00": "waiting"}
    assert len(world.instances()) == 1


def test_a_new_schedule_leaves_the_past_alone(world):
    world.apply("w", {"a": shell()}, schedule=HOURLY)
    world.go_to("2027-01-04T01:30:00Z")
    world.apply("w", {"a": shell()}, schedule=daily("00:00"))
    world.go_to("2027-01-05T12:00:00Z")

    assert ran(world) == ["w.a 04 01:00", "w.a 05 00:00"]


def test_ticks_under_a_freeze_stay_visible_and_do_not_run(world):
    world.clock.set("2027-01-04T10:01:00Z")
    world.apply("w", {"a": shell()}, schedule={"cycle": "minute", "every": 5})
    world.go_to("2027-01-04T10:02:00Z")
    world.do(freeze_task, "default", "w.a")
    world.go_to("2027-01-04T12:02:00Z")
    world.do(unfreeze_task, "default", "w.a")
    world.go_to("2027-01-04T12:05:00Z")

    assert ran(world) == ["w.a 04 12:05"]
    assert list(states(world, "w.a").values()).count("frozen") == 24


@pytest.mark.slow
def test_thousands_due_at_once_all_get_that_tick_after_a_delay(world):
    for number in range(4):
        world.apply(f"w{number}", {f"t{n}": shell() for n in range(1000)}, schedule=daily("00:00"))

    world.go_to("2027-01-05T00:01:30Z")

    [made] = world.sql(
        "SELECT count(*), count(DISTINCT task_id) AS tasks, scheduled_at"
        " FROM instances GROUP BY scheduled_at"
    )
    assert (made["count"], made["tasks"]) == (4000, 4000)
    assert made["scheduled_at"] == world.clock.now.replace(minute=0, second=0)


@pytest.mark.parametrize("generation", ["at_tick", "day_ahead"])
def test_missed_ticks_follow_catch_up(world, generation):
    generate(world, generation)
    tasks = {name: shell(catch_up=name) for name in ("all", "latest", "none")}
    world.apply("w", tasks, schedule={"cycle": "hour", "every": 8})
    world.go_to("2027-01-04T00:01:00Z")

    world.go_to("2027-01-05T08:30:00Z")

    assert sorted(ran(world)) == [
        *(f"w.all {at}" for at in ("04 08:00", "04 16:00", "05 00:00", "05 08:00")),
        "w.latest 05 08:00",
    ]
    world.go_to("2027-01-05T16:00:20Z")
    assert sorted(ran(world)) == [f"w.{name} 05 16:00" for name in tasks]


def test_a_long_outage_is_skipped_in_slices(world):
    world.apply("w", {"a": shell(catch_up="latest")}, schedule={"cycle": "minute"})

    world.go_to("2027-01-11T00:00:30Z")

    assert ran(world) == ["w.a 11 00:00"]


def test_a_schedule_that_has_ended_is_revived_from_now(world):
    ordered = {"a": shell(self_dependency="ordered")}
    world.apply("w", ordered, schedule=daily("02:00", end="2027-01-04"))
    world.go_to("2027-01-08T12:00:00Z")
    assert ran(world, failing=["w.a 04 02:00"]) == ["w.a 04 02:00"]

    world.apply("w", ordered, schedule=daily("02:00"))
    world.go_to("2027-01-09T12:00:00Z")

    assert states(world, "w.a") == {"04 02:00": "failed", "09 02:00": "waiting"}
    assert ran(world) == []


def test_a_calendar_holds_for_ticks_backfills_and_windows(world):
    world.clock.set("2027-09-29T00:00:00Z")
    calendar(world, "holidays", skip=["2027-10-01..2027-10-07"])
    zone = {"timezone": "Asia/Shanghai"}
    world.apply("up", {"a": shell()}, schedule=daily("01:00", calendar="holidays", **zone))
    world.apply("down", {"b": shell(after=["up.a"])}, schedule=daily("09:00", **zone))
    world.go_to("2027-10-08T02:00:00Z")

    assert list(states(world, "up.a")) == ["29 17:00", "07 17:00"]  # 30 September and 8 October
    wait = instance_at(world, "down.b", "03 01:00").waits_for
    assert wait.upstream_tick.isoformat() == "2027-09-29T17:00:00+00:00"
    assert backfill(world, "2027-09-30", "2027-10-08", tasks=["up.a"]).backfill.total == 2


class TestDayAhead:
    @pytest.fixture(autouse=True)
    def _day_ahead(self, world):
        generate(world, "day_ahead")

    def test_tomorrow_is_made_at_half_past_eleven_and_waits_for_its_time(self, world):
        world.apply("w", {"a": shell()}, schedule=daily("02:00"))
        world.go_to("2027-01-04T23:29:59Z")
        assert list(states(world, "w.a")) == ["04 02:00"]

        world.go_to("2027-01-04T23:30:00Z")

        assert list(states(world, "w.a")) == ["04 02:00", "05 02:00"]
        assert ran(world) == ["w.a 04 02:00"]

    def test_what_is_made_stands_and_no_local_day_is_lost_or_doubled(self, world):
        def submit(name, at, code="true"):
            schedule = daily(at, timezone="Asia/Shanghai")
            world.apply(name, {"a": shell(code)}, schedule=schedule)

        submit("earlier", "09:00")
        submit("later", "02:00")
        world.go_to("2027-01-04T00:30:00Z")
        submit("earlier", "02:00")
        submit("later", "09:00")
        world.go_to("2027-01-04T19:00:00Z")
        submit("later", "09:00", "echo another version")
        world.go_to("2027-01-06T12:00:00Z")

        assert list(states(world, "earlier.a"))[:3] == ["04 01:00", "04 18:00", "05 18:00"]
        assert list(states(world, "later.a")) == ["04 18:00", "06 01:00"]

    def test_a_submit_while_the_day_is_half_made_loses_no_tick(self, world, monkeypatch):
        monkeypatch.setattr(ticks, "SLICE", 5)
        world.apply("w", {"a": shell()}, schedule=HOURLY)
        world.do(ticks.advance_clock)
        world.apply("w", {"a": shell("echo 2")}, schedule=HOURLY)
        world.go_to("2027-01-04T00:01:00Z")

        assert [view["version"] for view in world.instances()] == ["v1"] * 5 + ["v2"] * 18

    def test_regenerating_replaces_them_and_keeps_the_order(self, world):
        ordered = {"a": shell(self_dependency="ordered")}
        world.apply("w", ordered, schedule={"cron": "0 2,8,14 * * *"})
        world.go_to("2027-01-04T03:00:00Z")
        ran(world, failing=["w.a 04 02:00"])

        world.apply("w", ordered, schedule={"cron": "0 2,10,14 * * *"}, regenerating=True)
        world.go_to("2027-01-04T15:00:00Z")

        assert ran(world) == []
        assert states(world, "w.a")["04 08:00"] == "skipped"
        new, kept = (instance_at(world, "w.a", at) for at in ("04 10:00", "04 14:00"))
        assert (new.waits_for.upstream_tick.hour, kept.waits_for.upstream_tick.hour) == (2, 10)
        assert kept.version == "v2"

    def test_a_calendar_edit_skips_and_revives(self, world):
        calendar(world, "days", skip=[])
        ordered = {"a": shell(self_dependency="ordered")}
        world.apply("w", ordered, schedule=daily("02:00", calendar="days"))
        world.go_to("2027-01-04T23:40:00Z")
        ran(world, failing=["w.a 04 02:00"])

        calendar(world, "days", skip=["2027-01-05"])
        assert states(world, "w.a")["05 02:00"] == "skipped"
        world.clock.advance(minutes=1)
        calendar(world, "days", skip=["2027-01-06"])
        world.go_to("2027-01-07T03:00:00Z")

        assert list(states(world, "w.a").items()) == [
            ("04 02:00", "failed"),
            ("05 02:00", "waiting"),
            ("07 02:00", "waiting"),
        ]
        assert instance_at(world, "w.a", "07 02:00").waits_for.upstream_tick.day == 5
        assert ran(world) == []

    def test_going_offline_and_back_keeps_one_instance_a_tick(self, world):
        world.apply("w", {"a": shell()}, schedule=daily("02:00"))
        world.go_to("2027-01-04T01:00:00Z")
        world.do(withdraw, "default", "w.a", False, False)
        world.apply("w", {"a": shell()}, schedule=daily("02:00"))
        world.go_to("2027-01-04T01:30:00Z")
        world.go_to("2027-01-04T02:00:00Z")

        assert ran(world) == ["w.a 04 02:00"]
        assert len(world.instances()) == 1


@pytest.mark.parametrize("generation", ["at_tick", "day_ahead"])
def test_a_fault_in_one_tasks_needs_fails_only_its_instance(world, monkeypatch, generation):
    generate(world, generation)
    tasks = {"a": shell(), "broken": shell(after=["a"]), "c": shell()}
    world.apply("w", tasks, schedule=daily("02:00"))
    world.go_to("2027-01-04T01:00:00Z")
    monkeypatch.setattr(needs, "expected_ticks", lambda *_: 1 / 0)

    world.go_to("2027-01-04T02:00:00Z")

    assert ran(world) == ["w.a 04 02:00", "w.c 04 02:00"]
    assert states(world, "w.broken") == {"04 02:00": "failed"}


def test_a_schedule_that_cannot_be_followed_stops_only_its_own_clock(world, monkeypatch):
    world.apply("w", {"a": shell(), "broken": shell(), "c": shell()}, schedule=HOURLY)
    real = ticks.history_of
    monkeypatch.setattr(
        ticks, "history_of", lambda work, t: 1 / 0 if t.name == "w.broken" else real(work, t)
    )

    world.go_to("2027-01-04T02:00:00Z")

    assert ran(world) == ["w.a 04 01:00", "w.c 04 01:00", "w.a 04 02:00", "w.c 04 02:00"]
    [failed] = world.instances("w.broken")
    assert (failed["state"], failed["message"]) == ("failed", ticks.STOPPED)


@pytest.mark.parametrize("generation", ["at_tick", "day_ahead"])
def test_a_lost_connection_is_no_tasks_fault(world, monkeypatch, caplog, generation):
    generate(world, generation)
    world.apply("w", {"a": shell(), "b": shell(after=["a"])}, schedule=daily("02:00"))
    world.go_to("2027-01-04T01:00:00Z")

    def lose_the_connection(*_):
        monkeypatch.undo()
        world.sql("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(needs, "expected_ticks", lose_the_connection)
    world.go_to("2027-01-04T02:00:00Z")

    assert ran(world) == ["w.a 04 02:00", "w.b 04 02:00"]
    assert [each.name for each in caplog.records] == ["infra.ledger.writer"]


def test_a_cancelled_read_is_no_tasks_fault_though_the_connection_lives(world, monkeypatch):
    world.apply("w", {"a": shell(), "b": shell(after=["a"])}, schedule=daily("02:00"))

    def be_cancelled(*_):
        monkeypatch.undo()
        world.sql("SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)")

    monkeypatch.setattr(needs, "expected_ticks", be_cancelled)
    with pytest.raises(Unavailable):
        world.go_to("2027-01-04T02:00:00Z")
    world.go_to("2027-01-04T02:00:00Z")

    assert ran(world) == ["w.a 04 02:00", "w.b 04 02:00"]

"""A database whose clock is wrong, and a ledger that has followed such a clock."""

from datetime import UTC, datetime, timedelta

import pytest

from domain.installation.outages import clock_fault
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import FakeClock, at, eventually
from tests.support.outages import DatabaseClock, failed_checks

DAY = timedelta(days=1)
VIRTUAL = {"type": "virtual"}


def now():
    return datetime.now(UTC)


@pytest.fixture
def database_clock(database_url):
    return DatabaseClock(database_url)


@pytest.mark.parametrize(
    ("database", "ledger", "has_grown", "is_fault"),
    [
        (0, -43_200, True, False),  # a long shutdown
        (4, 0, False, False),
        (-4, 0, False, False),
        (6, 0, False, True),
        (-6, 0, False, True),
        (-60, -60, False, True),  # back to when the ledger was last busy
        (60, 60, True, False),  # confirmed on another server
        (0, 60, True, True),
    ],
)
def test_which_clocks_are_believed(database, ledger, has_grown, is_fault):
    expected = at("2027-01-04T00:00Z")
    database, ledger = (expected + timedelta(minutes=each) for each in (database, ledger))

    assert bool(clock_fault(database, expected, ledger, has_grown)) == is_fault


def test_a_leap_that_passes_leaves_no_trace(database_clock, start_server):
    api = start_server().admin
    api.apply("w", {"a": VIRTUAL}, schedule={"cycle": "day"})

    for leap in ("30 days", "-1 hour"):
        database_clock.set_off_by(leap)
        assert failed_checks(api) == {"clock"}
        assert "confirm-clock" in api.post("workflows/w/run", expect=503)["detail"]
        assert "The database's clock says" in Cli(api)("outage", "status").out
    database_clock.set_off_by("0")

    assert failed_checks(api) == set()
    assert api.run("w")["state"] == "succeeded"
    assert max(at(event["time"]) for event in api.items("/events")) <= now()
    assert not api.post("/outage/confirm-clock", {"time": now().isoformat()})["changed"]


def test_a_leap_is_followed_by_every_server_once_it_is_confirmed(database_clock, start_server):
    first = start_server().admin
    first.apply("w", {"a": VIRTUAL}, schedule={"cycle": "day"})
    database_clock.set_off_by("1 day")
    second = start_server().admin  # one that starts during the leap does not believe it either
    confirm = ("outage", "confirm-clock", (now() + DAY).isoformat())

    assert "not the time" in Cli(second)(*confirm[:2], now().isoformat(), expect=1).err
    Cli(second)(*confirm, "--dry-run")
    assert failed_checks(first) == failed_checks(second) == {"clock"}
    second.post("workflows/w/run", expect=503)
    Cli(second)(*confirm, "--reason", "It was a day slow.")

    assert failed_checks(first) == failed_checks(second) == set()
    assert first.instance("w.a", "succeeded")["kind"] == "scheduled"
    [event] = first.items("/events", type="installation.clock_confirmed")
    assert (event["actor"], event["data"]["reason"]) == ("admin", "It was a day slow.")


def test_a_long_shutdown_is_no_leap(start_server):
    before = start_server(FakeClock((now() - 30 * DAY).isoformat()))
    before.admin.apply("w", {"a": VIRTUAL | {"catch_up": "latest"}}, schedule={"cycle": "day"})
    before.stop()

    api = start_server().admin

    assert failed_checks(api) == set()
    assert api.instance("w.a", "succeeded")


def test_a_ledger_that_ran_ahead_is_set_back(start_server):
    clock, noon = FakeClock(now().isoformat()), f"{now() + DAY / 2:%H:%M}"
    daily = {"cycle": "day", "at": noon}
    wrong = start_server(clock)
    api = wrong.admin
    tasks = {
        "all": VIRTUAL,
        "latest": VIRTUAL | {"catch_up": "latest"},
        "once": VIRTUAL | {"rerun": "never"},
    }
    api.apply("w", tasks, schedule=daily)
    api.put("alert-rules/late", {"when": "not_finished", "by": noon, "tasks": ["w.all"]})
    api.put("baselines/daily", {"by": noon, "tasks": ["w.all"]})
    api.put("calendars/shut", {"skip": ["2020-01-01"]})
    clock.advance(days=3)
    eventually(lambda: len(api.items("instances", state="succeeded")) == 7)
    eventually(lambda: len(api.events(type="alert_rule.checked")) == 3)
    eventually(lambda: len(api.events(type="baseline.met,baseline.missed")) == 3)
    api.put("calendars/shut", {"skip": [f"{now() + DAY / 2:%F}"]})
    api.apply(
        "new",
        {"a": VIRTUAL, "b": VIRTUAL | {"schedule": daily | {"calendar": "shut"}}},
        schedule=daily,
    )
    api.apply("flaky", {"a": shell("false", retries=1, retry_delay="1h")})
    api.post("workflows/flaky/run")
    eventually(lambda: api.instance("flaky.a")["waiting_for"] == "retry")
    wrong.stop()

    right = start_server()
    api = right.admin
    assert failed_checks(api) == {"clock"}
    assert "the last event was recorded at" in api.post("workflows/w/run", expect=503)["detail"]
    answer = api.post("/outage/confirm-clock", {"time": now().isoformat()})

    assert failed_checks(api) == set()
    assert any("w.once" in note and "w.all" not in note for note in answer["notes"])
    assert [each["waiting_for"] for each in api.items("instances", task="w.all")] == ["time"] * 3
    assert len(api.events(type="alert_rule.set_back,baseline.set_back")) == 2
    assert api.instance("flaky.a", "failed")["attempts"] == 2
    api.apply("after", {"a": VIRTUAL})
    assert api.get("tasks/after.a", as_of=(now() + 9 * DAY).isoformat())
    right.stop()

    api = start_server(FakeClock((now() + DAY).isoformat())).admin

    def succeeded():
        found = api.items("instances", state="succeeded", to=f"{now() + DAY:%FT%T}")
        return {each["task"]: each["attempts"] for each in found}

    eventually(lambda: succeeded() == {"w.all": 2, "w.latest": 1, "w.once": 1, "new.a": 1})
    assert api.items("instances", task="new.b") == []
    Cli(api)("audit", "verify")

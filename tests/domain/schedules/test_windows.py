import pytest
from pydantic import TypeAdapter

from domain.kernel.errors import Invalid
from domain.schedules.history import ScheduleHistory
from domain.schedules.windows import Range, Window, expected_ticks, upstream_expired
from tests.domain.schedules.support import refusal, table, times, utc, vectors

WINDOW = TypeAdapter(Window)
YESTERDAY = {"unit": "day", "from": -1, "to": -1}
DAILY = table(cycle="day", at="09:00")


def waits_for(upstream, at, window="overlap", downstream=DAILY):
    history = (
        upstream if isinstance(upstream, ScheduleHistory) else ScheduleHistory.always(upstream)
    )
    question = WINDOW.validate_python(window), downstream, utc(at), history
    ticks = expected_ticks(*question)
    return "expired" if upstream_expired(*question) and not ticks else ticks


@pytest.mark.parametrize("vector", vectors(__file__, "windows"), ids=lambda v: v["note"])
def test_vectors(vector):
    upstream, downstream = table(**vector["upstream"]), table(**vector["downstream"])
    ticks = waits_for(upstream, vector["at"], vector["window"], downstream)
    assert ticks == times(*vector["expect"])


def test_on_a_holiday_the_last_working_day_is_waited_for():
    shanghai = {"cycle": "day", "at": "01:00", "timezone": "Asia/Shanghai"}
    upstream = table({"skip": ["2027-10-01..2027-10-07"]}, **shanghai)
    ticks = waits_for(upstream, "2027-10-03T01:00+08:00", downstream=table(**shanghai))
    assert ticks == times("2027-09-30T01:00+08:00")


def test_a_range_with_no_tick_is_satisfied():
    assert waits_for(table(cycle="month", days=[1]), "2027-01-15T09:00", YESTERDAY) == []


def test_last_week_runs_from_monday_to_sunday():
    ticks = waits_for(DAILY, "2027-01-17T09:00", {"unit": "week", "from": "-1", "to": "-1"})
    assert [tick.day for tick in ticks] == [4, 5, 6, 7, 8, 9, 10]


@pytest.mark.parametrize("window", ["overlap", "previous", "latest", YESTERDAY])
@pytest.mark.parametrize("bound", [{"end": "2027-01-10"}, {"start": "2027-02-01"}])
def test_outside_its_range_an_upstream_is_expired(window, bound):
    assert waits_for(table(cycle="day", **bound), "2027-01-15T09:00", window) == "expired"


def test_expiry_before_the_days_tick_does_not_fall_back_to_yesterday():
    upstream = table(cycle="day", at="19:00", end="2027-01-15 12:00")
    assert waits_for(upstream, "2027-01-15T09:00") == "expired"
    assert waits_for(upstream, "2027-01-15T09:00", YESTERDAY) == times("2027-01-14T19:00")


def test_a_first_run_is_free_of_previous_edges():
    new = table(cycle="day", at="09:00", start="2027-01-15")
    assert waits_for(new, "2027-01-15T09:00", "previous", downstream=new) == []
    assert waits_for(new, "2027-01-15T09:00", "previous") == []


def test_the_previous_period_of_a_time_off_the_schedule_is_yesterday():
    assert waits_for(DAILY, "2027-01-15T14:00", "previous") == times("2027-01-14T09:00")


def test_each_tick_comes_from_the_schedule_of_its_time():
    hourly, evening = table(cycle="hour"), table(cycle="day", at="19:00")
    history = ScheduleHistory([(utc("2027-01-10"), hourly), (utc("2027-01-15T02:00"), evening)])
    assert [tick.hour for tick in waits_for(history, "2027-01-15T09:00")] == [0, 1, 2, 19]
    assert waits_for(history, "2027-01-15T09:00", "latest") == times("2027-01-15T02:00")
    assert len(waits_for(history, "2027-01-15T09:00", YESTERDAY)) == 24
    assert waits_for(history, "2027-01-05T09:00") == times("2027-01-05T19:00")
    moments = times("2027-01-10", "2027-01-15T02:00", "2027-01-15T02:00:01")
    assert [history.at(moment) for moment in moments] == [evening, hourly, evening]


def test_the_last_tick_before_may_belong_to_an_older_schedule():
    monthly = table(cycle="month", days=[1])
    history = ScheduleHistory([(utc("2026-01-01"), DAILY), (utc("2027-01-10T12:00"), monthly)])
    assert waits_for(history, "2027-01-20T09:00") == times("2027-01-10T09:00")


def test_the_longest_day_of_seconds_fits_and_two_days_do_not():
    zone = {"timezone": "America/New_York"}
    seconds, daily = table(cron="* * * * * ?", **zone), table(cycle="day", **zone)
    history, at = ScheduleHistory.always(seconds), utc("2026-11-01T04:00")
    assert len(expected_ticks("overlap", daily, at, history)) == 90_000
    with pytest.raises(Invalid, match="more than 100,000"):
        expected_ticks(Range(unit="day", first=-9, last=-8), daily, at, history)


def test_a_range_is_written_with_from_and_to():
    assert WINDOW.dump_python(WINDOW.validate_python(YESTERDAY), mode="json") == YESTERDAY


@pytest.mark.parametrize(
    ("written", "place", "says"),
    [
        ("overlaps", (), "Did you mean 'overlap'?"),
        ("yesterday", (), "{unit: day, from: -1, to: -1}"),
        ({**YESTERDAY, "unit": "days"}, ("unit",), "Did you mean 'day'?"),
        ({**YESTERDAY, "from": "x"}, ("from",), "not a whole number"),
        ({**YESTERDAY, "to": -3}, ("to",), "from: -3, to: -1"),
        ({**YESTERDAY, "from": -9999}, ("from",), "at most 3660 days"),
        ({"unit": "day", "from": -1}, ("to",), "required"),
    ],
)
def test_a_wrong_window_gives_one_error(written, place, says):
    found, message = refusal(Window, written)
    assert found == place
    assert says in message

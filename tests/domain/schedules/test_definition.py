from datetime import date, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain.schedules.calendars import MAX_CALENDAR_ENTRIES, Calendar
from domain.schedules.definition import Schedule
from domain.schedules.spelling import local_instant
from tests.domain.schedules.support import refusal, seeded, utc


@pytest.mark.parametrize(
    ("typed", "kept"),
    [
        ({"cycle": "Day", "at": "2:00"}, {"cycle": "day", "at": "02:00"}),
        ({"cycle": "daily", "at": "2:30 PM"}, {"cycle": "day", "at": "14:30"}),
        ({"cycle": "minute", "every": "010"}, {"cycle": "minute", "every": 10}),
        (
            {"cycle": "hour", "minute": "15", "between": ["9:00", "17:00:00"]},
            {"cycle": "hour", "minute": 15, "between": ["09:00", "17:00"]},
        ),
        (
            {"cycle": "week", "days": ["Mon", "friday", "mon"]},
            {"cycle": "week", "days": ["mon", "fri"]},
        ),
        (
            {"cycle": "year", "months": "jan, 7", "days": ["1", "Last"]},
            {"cycle": "year", "months": [1, 7], "days": [1, "last"]},
        ),
        (
            {"cycle": "once", "at": "2027/1/5 9:00 +08"},
            {"cycle": "once", "at": "2027-01-05T09:00:00+08:00"},
        ),
        (
            {"cron": " 0  9 * * * ", "start": date(2027, 1, 5), "end": "99991231", "every": None},
            {"cron": "0 9 * * *", "start": "2027-01-05", "end": "9999-12-31"},
        ),
    ],
)
def test_keeps_one_spelling_that_round_trips(typed, kept):
    schedule = Schedule(**typed)
    assert schedule.as_written() == kept
    copies = {schedule, Schedule(**kept), Schedule.model_validate_json(schedule.model_dump_json())}
    assert len(copies) == 1


@pytest.mark.parametrize(
    ("written", "field", "says"),
    [
        ({}, "cycle", "Give a 'cycle'"),
        ({"cycle": "dya", "at": "02:00"}, "cycle", "Did you mean 'day'?"),
        ({"cycle": "day", "cron": "0 9 * * *"}, "cycle", "not both"),
        ({"cycle": "day", "timezon": "UTC"}, "timezon", "Did you mean 'timezone'?"),
        ({"cycle": "day", "every": 2}, "every", "does not apply to the cycle 'day'"),
        ({"cron": "0 9 * * *", "at": "02:00"}, "at", "does not apply"),
        ({"cycle": "day", "at": "24:00"}, "at", "00:00 to 23:59:59"),
        ({"cycle": "day", "at": 750}, "at", "like 02:00"),
        ({"cycle": "once"}, "at", "needs 'at'"),
        ({"cycle": "minute", "every": 0}, "every", "from 1 to 1440"),
        ({"cycle": "hour", "every": True}, "every", "from 1 to 24"),
        ({"cycle": "hour", "between": ["22:00", "04:00"]}, "between", "crosses midnight"),
        ({"cycle": "week"}, "days", "needs 'days'"),
        ({"cycle": "week", "days": []}, "days", "empty"),
        ({"cycle": "week", "days": [1]}, "days", "Write its name"),
        ({"cycle": "week", "days": ["firday"]}, "days", "Did you mean 'friday'?"),
        ({"cycle": "month", "days": [32]}, "days", "1 to 31, or last"),
        ({"cycle": "year", "months": ["janury"], "days": [1]}, "months", "'january'?"),
        ({"cycle": "day", "timezone": "asia/shanghai"}, "timezone", "'Asia/Shanghai'?"),
        ({"cycle": "day", "timezone": "new york"}, "timezone", "'America/New_York'?"),
        ({"cycle": "day", "timezone": "Europe/Berln"}, "timezone", "'Europe/Berlin'?"),
        ({"cycle": "day", "timezone": "utc"}, "timezone", "Did you mean 'UTC'?"),
        ({"cycle": "day", "timezone": "GMT+8"}, "timezone", "Name a place"),
        ({"cycle": "day", "start": "01/02/2027"}, "start", "ambiguous"),
        ({"cycle": "day", "start": "2027-02-30"}, "start", "does not exist"),
        ({"cycle": "day", "start": "2027-02-02", "end": "2027-02-01"}, "end", "before the start"),
    ],
)
def test_a_refusal_names_the_field_and_the_remedy(written, field, says):
    place, message = refusal(Schedule, written)
    assert place == (field,)
    assert says in message


def test_a_range_may_end_on_the_day_that_it_starts():
    assert Schedule(cycle="day", start="2027-01-05 09:00", end="2027-01-05").end == "2027-01-05"


def test_a_calendar_keeps_one_spelling_that_round_trips():
    ranges = ["2027-10-01 to 2027-10-07", {"from": "2027-10-01", "to": "2027-10-07"}]
    calendar = Calendar(skip=["2027/1/1", *ranges])
    assert calendar.as_written() == {"skip": ["2027-01-01", *["2027-10-01..2027-10-07"] * 2]}
    assert len({calendar, Calendar.model_validate_json(calendar.model_dump_json())}) == 1


@pytest.mark.parametrize(
    ("written", "place", "says"),
    [
        ({}, (), "exactly one"),
        ({"skip": [], "run_on": []}, (), "exactly one"),
        ({"skip": ["2027-01-01", "2027-01-09..2027-01-02"]}, ("skip", 1), "Did you mean"),
        ({"run_on": ["2027-01-01 09:00"]}, ("run_on", 0), "the date alone"),
        ({"skip": ["2027-01-01"] * (MAX_CALENDAR_ENTRIES + 1)}, ("skip",), "at most 2000"),
    ],
)
def test_a_wrong_calendar_is_refused(written, place, says):
    found, message = refusal(Calendar, written)
    assert found == place
    assert says in message


@pytest.mark.parametrize(
    ("typed", "instant"),
    [
        ("2027-01-05", "2027-01-05T05:00"),
        ("2027/1/5 9:30", "2027-01-05T14:30"),
        ("2027-01-05T09:30:00.250Z", "2027-01-05T09:30"),
        ("2027-01-05 09:30+0530", "2027-01-05T04:00"),
        (datetime.fromisoformat("2027-01-05T09:30"), "2027-01-05T14:30"),
        ("2026-03-08 02:30", "2026-03-08T07:00"),
        ("2026-11-01 01:30", "2026-11-01T05:30"),
    ],
)
def test_reads_an_instant_as_people_type_it(typed, instant):
    assert local_instant(typed, "America/New_York") == utc(instant)


@seeded(200)
@given(st.from_regex(r"[0129]\d{3}[-/][01]?\d[-/]\d\d?( \d\d?:\d\d(Z|[+-]\d\d)?)?", fullmatch=True))
def test_text_like_a_time_is_read_or_refused_with_a_cause(text):
    try:
        instant = local_instant(text, "Pacific/Apia")
    except ValueError as error:
        assert str(error).startswith(("'", "There is no time"))
    else:
        assert abs(instant.year - int(text[:4])) <= 1

from datetime import timedelta
from itertools import islice

import pytest
from croniter import croniter
from hypothesis import given
from hypothesis import strategies as st

from domain.schedules.cron import read_cron
from domain.schedules.definition import Schedule
from tests.domain.schedules.support import refusal, seeded, table, ticks_after, times, utc, vectors


@pytest.mark.parametrize("vector", vectors(__file__, "quartz"), ids=lambda v: v["expr"])
def test_agrees_with_quartz_in_both_directions(vector):
    timetable = table(cron=vector["expr"], timezone=vector["tz"])
    expected = times(*vector["next"])
    assert ticks_after(timetable, utc(vector["after"]), 5) == expected
    assert [timetable.previous_tick(tick) for tick in expected[1:]] == expected[:-1]


@pytest.mark.parametrize("vector", vectors(__file__, "quartz-refused"), ids=lambda v: v["expr"])
def test_refuses_what_quartz_refuses(vector):
    place, message = refusal(Schedule, {"cron": vector["expr"]})
    assert place == ("cron",)
    assert "field" in message


@pytest.mark.parametrize(
    ("cron", "day"),
    [
        ("0 9 * * 1", 4),
        ("0 9 * * 7", 3),
        ("0 9 * * 0", 3),
        ("0 0 9 ? * 1", 3),
        ("0 0 9 * * 2", 4),
        ("0 0 9 5 * *", 5),
        ("0 0 9 ? * L", 9),
        ("0 9 * * fri-sun", 3),
        ("0 9 * * 5-7", 3),
        ("0 9 20 * tue", 5),
        ("0 9 3 * tue", 3),
    ],
)
def test_each_form_numbers_and_combines_days_in_its_own_way(cron, day):
    assert table(cron=cron).next_after(utc("2027-01-02T12:00")) == utc(f"2027-01-{day:02}T09:00")


def test_ends_with_its_last_year():
    timetable = table(cron="0 15 10 ? * 6L 2020-2025", timezone="Asia/Shanghai")
    expected = times("2025-10-31T02:15", "2025-11-28T02:15", "2025-12-26T02:15")
    assert ticks_after(timetable, utc("2025-10-01"), 9) == expected


def test_a_month_without_the_day_has_no_nearest_weekday():
    assert table(cron="0 0 0 31W * ?").next_after(utc("2027-04-01")) == utc("2027-05-31")


@pytest.mark.parametrize(
    ("cron", "says"),
    [
        ("10 59 4RR * * ?", "In the hour field, '4RR'"),
        ("99 24 15 ? * *", "In the second field, '99'"),
        ("0 0 9 ? * 0", "day-of-week field, '0' is not one of 1 to 7"),
        (
            "0 1，5 * * *",
            "hour field, '1，5' holds a character that is not ASCII. Did you mean '1,5'",
        ),
        ("@dayly", "Did you mean '@daily'?"),
        ("@reboot", "is not one of @hourly"),
        ("0 9 * * MOND1", "Did you mean 'MON'?"),
        ("0 0 9 ? * L5", "Did you mean '5L'?"),
        ("0 0 9 1 * MON", "Write '?' in one"),
        ("0 0 9 ? * ?", "Write '*' in one"),
        ("0 0 9 1,15W * ?", "'W' follows a single day"),
        ("0 0 9 L-31 * ?", "at most 30 days"),
        ("*/0 * * * *", "minute field, a step is 1 to 59"),
        ("0 0 0 1 1 ? 2030-2027", "Did you mean '2027-2030'?"),
    ],
)
def test_a_typo_is_refused_naming_the_field(cron, says):
    assert says in refusal(Schedule, {"cron": cron})[1]


@pytest.mark.parametrize(
    ("nickname", "tick"),
    [
        ("@hourly", "2027-01-04T10:00"),
        (" @Daily ", "2027-01-05"),
        ("@midnight", "2027-01-05"),
        ("@weekly", "2027-01-10"),
        ("@monthly", "2027-02-01"),
        ("@quarterly", "2027-04-01"),
        ("@yearly", "2028-01-01"),
        ("@annually", "2028-01-01"),
    ],
)
def test_a_nickname_fires_as_its_unit_starts(nickname, tick):
    assert table(cron=nickname).next_after(utc("2027-01-04T09:30")) == utc(tick)
    assert Schedule.model_validate(nickname).as_written() == {"cron": nickname.strip()}


def plain_field(low, high):
    number = st.integers(low, high)
    ascending = st.lists(number, min_size=2, max_size=2, unique=True).map(sorted)
    return st.one_of(
        st.just("*"),
        st.lists(number, min_size=1, max_size=2).map(lambda ns: ",".join(map(str, ns))),
        ascending.map(lambda ends: f"{ends[0]}-{ends[1]}").filter(f"{low}-{high}".__ne__),
    )


@seeded(60)
@given(st.tuples(*(plain_field(*r) for r in [(0, 59), (0, 23), (1, 28), (1, 12), (0, 6)])))
def test_plain_unix_crons_agree_with_croniter_on_its_own(fields):
    cron, start = " ".join(fields), utc("2027-12-30T22:10")
    expected = list(islice(croniter(cron, start).all_next(type(start)), 8))
    assert ticks_after(table(cron=cron), start, 8) == expected


@seeded(400)
@given(
    st.integers(0, 6),
    st.lists(st.sampled_from([*"0127*?/-,#LW_+ \0٣", "31", "FRI", "2030", "9" * 30]), max_size=5),
)
def test_any_field_is_refused_or_works(place, pieces):
    fields = ["0", "0", "0", "*", "*", "*", "*"]
    fields[place] = "".join(pieces)
    cron, start = " ".join(fields), utc("1970-01-01") - timedelta(seconds=1)
    try:
        read_cron(cron)
    except ValueError as error:
        assert "field" in str(error)
    else:
        tick = table(cron=cron).next_after(start)
        assert table(cron=cron).last_at_or_before(tick) == tick

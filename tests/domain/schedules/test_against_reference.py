from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from domain.schedules.history import ScheduleHistory
from domain.schedules.windows import Range, expected_ticks
from tests.domain.schedules.reference import Watched
from tests.domain.schedules.support import seeded, table, utc

DAY = timedelta(days=1)
CHANGES = [
    ("America/New_York", "2026-03-08T07:00"),
    ("America/New_York", "2026-11-01T06:00"),
    ("Australia/Lord_Howe", "2026-04-04T15:00"),  # half an hour is repeated
    ("Australia/Lord_Howe", "2026-10-03T15:30"),  # half an hour is skipped
    ("America/Sao_Paulo", "2018-11-04T03:00"),  # no midnight
    ("America/Santiago", "2024-04-07T03:00"),  # the day's last hour is repeated
    ("America/Havana", "2024-11-03T05:00"),  # two midnights
    ("America/Nuuk", "2025-03-30T01:00"),  # the day's last hour is skipped
    ("Antarctica/Troll", "2025-10-26T01:00"),  # two hours are repeated
    ("Pacific/Apia", "2011-12-30T10:00"),  # a whole day is skipped
    ("Asia/Kolkata", "2027-01-01T00:00"),
]

quarters = st.sampled_from([0, 15, 30, 45])
hours = st.sampled_from([0, 1, 2, 3, 9, 22, 23])
times_of_day = st.builds("{:02}:{:02}".format, hours, quarters)
between = st.none() | st.lists(times_of_day, min_size=2, max_size=2).map(sorted)


def cycle(name, **keys):
    return st.fixed_dictionaries({"cycle": st.just(name), **keys})


schedules = st.one_of(
    cycle("minute", every=st.sampled_from([30, 45, 60, 105]), between=between),
    cycle("hour", every=st.sampled_from([1, 1, 2, 5, 24]), minute=quarters, between=between),
    cycle("day", at=times_of_day),
    cycle("week", at=times_of_day, days=st.just(["mon", "wed", "fri", "sun"])),
)


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@seeded(25)
@given(schedules)
def test_ticks_and_periods(zone, change, written):
    written, change = {**written, "timezone": zone}, utc(change)
    timetable, watched = table(**written), Watched(written, change)
    near = [tick for tick in watched.ticks if change - DAY <= tick < change + DAY]
    assert list(timetable.between(change - DAY, change + DAY)) == near
    assert [timetable.period(tick)[:2] for tick in near] == [watched.period(tick) for tick in near]
    for minutes in range(-150, 151, 10):
        asked = change + timedelta(minutes=minutes)
        later = min((tick for tick in watched.ticks if tick > asked), default=None)
        earlier = max((tick for tick in watched.ticks if tick <= asked), default=None)
        assert (timetable.next_after(asked), timetable.last_at_or_before(asked)) == (later, earlier)


@pytest.mark.parametrize(("zone", "change"), CHANGES)
@seeded(15)
@given(schedules, schedules, st.sampled_from([None, None, "Asia/Kolkata", "Pacific/Kiritimati"]))
def test_windows(zone, change, one, other, other_zone):
    one, other = {**one, "timezone": zone}, {**other, "timezone": other_zone or zone}
    change = utc(change)
    for up, down in [(one, other), (other, one)]:
        upstream, downstream = Watched(up, change), Watched(down, change)
        history = ScheduleHistory.always(table(**up))
        for at in sorted(downstream.ticks, key=lambda tick: abs(tick - change))[:2]:
            start, yesterday = downstream.period(at)[0], downstream.walls[at].date() - DAY
            previous = max(tick for tick in downstream.ticks if tick < start)
            expected = {
                "overlap": upstream.overlapping(downstream, at),
                "previous": upstream.overlapping(downstream, previous),
                "latest": [tick for tick in upstream.ticks if tick <= at][-1:],
                Range(unit="day", first=-1, last=-1): [
                    tick for tick in upstream.ticks if downstream.walls[tick].date() == yesterday
                ],
            }
            assert {w: expected_ticks(w, table(**down), at, history) for w in expected} == expected

"""A year on the injected clock, checked by a reading of the rules that shares no code with them."""

from bisect import bisect_left
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from random import Random
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pytest

from commands.instances.dispatch import claim, report
from commands.instances.ticks import advance_clock
from domain.access.actors import WORKER
from domain.instances.decisions import Report
from tests.support.client import shell
from tests.support.scheduling import generate

DAY = timedelta(days=1)
YESTERDAY = {"unit": "day", "from": -1, "to": -1}


class Plan(NamedTuple):
    zone: str
    at: str | None = None  # else every 8 hours
    weekday: bool = False  # Wednesdays only
    monthday: int | None = None

    def written(self):
        if self.at is None:
            return {"cycle": "hour", "every": 8, "timezone": self.zone}
        cycle = "week" if self.weekday else "month" if self.monthday else "day"
        days = {"week": {"days": ["wed"]}, "month": {"days": [self.monthday]}}.get(cycle, {})
        return {"cycle": cycle, "at": self.at, "timezone": self.zone, **days}


class Tick(NamedTuple):
    at: datetime
    start: datetime
    end: datetime
    day: date | None


PLANS = {
    "feed": Plan("Asia/Kolkata"),
    "york": Plan("America/New_York", "02:30"),
    "howe": Plan("Australia/Lord_Howe", "09:00"),
    "week": Plan("Europe/London", "01:30", weekday=True),
    "month": Plan("UTC", "06:00", monthday=31),
    "digest": Plan("Asia/Shanghai", "05:00"),
    "glance": Plan("UTC", "12:00"),
}
EDGES = {
    "york": [("feed", "overlap")],
    "howe": [("york", "overlap"), ("howe", "previous")],
    "week": [("feed", YESTERDAY)],
    "month": [("week", "latest"), ("howe", "overlap")],
    "digest": [("week", "overlap"), ("york", "previous")],
}
SETTINGS = {"digest": {"self_dependency": "ordered"}, "glance": {"catch_up": "latest"}}


def instant(day, clock, zone):
    """When the clock first shows that time, or jumps over it."""
    wall, zone = datetime.combine(day, clock), ZoneInfo(zone)
    moment = min(wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    while moment.astimezone(zone).replace(tzinfo=None) < wall:
        moment += timedelta(minutes=1)
    return moment


@cache
def ticks_of(plan):
    found = []
    for day in (date(2026, 12, 1) + n * DAY for n in range(450)):
        if (plan.weekday and day.weekday() != 2) or plan.monthday not in (None, day.day):
            continue
        start, end = (instant(each, time(), plan.zone) for each in (day, day + DAY))
        if plan.at:
            found.append(
                Tick(instant(day, time.fromisoformat(plan.at), plan.zone), start, end, day)
            )
        else:
            hours = [instant(day, time(hour), plan.zone) for hour in (0, 8, 16)]
            found += [Tick(a, a, b, None) for a, b in zip(hours, [*hours[1:], end], strict=True)]
    return found


class Reference:
    def __init__(self):
        self.ticks = {name: ticks_of(plan) for name, plan in PLANS.items()}
        self.plans = dict(PLANS)

    def change(self, name, plan, now):
        kept = [tick for tick in self.ticks[name] if tick.at <= now]
        self.ticks[name] = kept + [tick for tick in ticks_of(plan) if tick.at > now]
        self.plans[name] = plan

    def needs(self, name, at):
        own = self.ticks[name]
        place = bisect_left(own, (at,))
        assert own[place].at == at
        for upstream, window in EDGES.get(name, ()):
            middle = bisect_left(self.ticks[upstream], (at,))
            near = self.ticks[upstream][max(0, middle - 15) : middle + 15]
            if window == "latest":
                found = [tick for tick in near if tick.at <= at][-1:]
            elif window == YESTERDAY:
                zone, day = ZoneInfo(self.plans[name].zone), own[place].day - DAY
                found = [tick for tick in near if tick.at.astimezone(zone).date() == day]
            elif window == "previous":
                # Its previous period is by the schedule that it has now.
                before = [tick for tick in ticks_of(self.plans[name]) if tick.day < own[place].day]
                found = overlapping(before[-1], near)
            else:
                found = overlapping(own[place], near)
            yield from ((upstream, tick.at) for tick in found)
        if name == "digest":
            yield name, own[place - 1].at


def overlapping(own, ticks):
    if own.day and ticks[0].day:
        return [t for t in ticks if t.day == own.day] or [t for t in ticks if t.day < own.day][-1:]
    during = [t for t in ticks if t.start < own.end and own.start < t.end]
    return during or [t for t in ticks if t.at < own.start][-1:]


@pytest.mark.slow
def test_a_year_makes_each_tick_once_and_starts_nothing_before_its_upstream(world):
    random, reference, live_since = Random(4), Reference(), world.clock.now
    running, succeeded = [], set()

    def submit(name, code="true", regenerating=False):
        # Only the ticks from before going live are missing.
        edges = [
            {"task": f"{up}.t", "window": window, "if_missing": "pass"}
            for up, window in EDGES.get(name, ())
        ]
        task = shell(code, after=edges, retries=9, **SETTINGS.get(name, {}))
        schedule = reference.plans[name].written()
        world.apply(name, {"t": task}, schedule=schedule, regenerating=regenerating)

    def key(instance):
        return instance.task.removesuffix(".t"), instance.scheduled_at

    def work_once(work, dawdling):
        """One pass of the clock, then a worker's reports and its claim, as one commit."""
        while (due := advance_clock(work)) and due <= work.now:
            pass
        for instance in [each for each in running if random.random() >= dawdling]:
            running.remove(instance)
            ending = "error" if random.random() < dawdling / 4 else "succeeded"
            report(work, instance.id, Report(instance.attempts, ending))
            if ending == "succeeded":
                assert key(instance) not in succeeded
                succeeded.add(key(instance))
        work.settle()
        alive = {(each.id, each.attempts) for each in running}
        started = [each.instance for each in claim(work, "test", 100, alive).assignments]
        running.extend(started)
        for instance in started:
            assert instance.scheduled_at <= work.now
            needed = {need for need in reference.needs(*key(instance)) if need[1] > live_since}
            assert needed <= succeeded, (key(instance), needed - succeeded)

    for name in PLANS:
        submit(name)
    visits = []
    while world.clock.now < live_since + 365 * DAY:
        is_outage = random.random() < 0.03
        world.clock.advance(minutes=random.randrange(1, 60 * (240 if is_outage else 40)))
        visits.append(world.clock.now)
        name, chance = random.choice(list(PLANS)), random.random()
        if is_outage or chance < 0.03:
            world.restart()
        elif chance < 0.1:
            submit(name, f"echo {len(visits)}", regenerating=chance < 0.06)
        elif chance < 0.13:
            name = random.choice(["york", "week"])
            plan = reference.plans[name]._replace(at=random.choice(["01:30", "02:30", "19:00"]))
            reference.change(name, plan, world.clock.now)
            submit(name, f"echo {len(visits)}", regenerating=True)
        elif chance < 0.16:
            generate(world, random.choice(["at_tick", "day_ahead"]))
        world.do(lambda work: [work_once(work, 0.2) for _ in range(3)], actor=WORKER)
    while running:
        world.do(work_once, 0, actor=WORKER)

    now, views = world.clock.now, world.instances()
    made = [(v["task"][:-2], datetime.fromisoformat(v["scheduled_at"]), v["state"]) for v in views]
    assert len({(name, at) for name, at, _ in made}) == len(made)
    for name, ticks in reference.ticks.items():
        due = [tick.at for tick in ticks if live_since < tick.at <= now]
        if name == "glance":
            due = sorted({due[n - 1] for visit in visits if (n := bisect_left(due, visit))})
        assert [
            at for n, at, state in made if n == name and at <= now and state != "skipped"
        ] == due
        assert {(name, at) for at in due if at < now - 5 * DAY} <= succeeded

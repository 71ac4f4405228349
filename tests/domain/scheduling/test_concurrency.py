from datetime import date
from random import Random

import pytest

from domain.instances.instance import Instance
from domain.projects.project import ResourceGroupChanged
from domain.runs.run import Backfill
from domain.scheduling.concurrency import Permits, limits_on, permits_held_by
from tests.domain.scheduling.given import Given


def running(given):
    instances = (each for each in given.states.values() if isinstance(each, Instance))
    return [each for each in instances if each.state == "running"]


def permits_in(given):
    return Permits(given, [each.attempt for each in running(given)])


def limit_met(given, instance):
    wait = permits_in(given).wait_for(instance)
    return wait and wait.on.rpartition("/")[2]


def with_group(slots):
    given = Given()
    event = ResourceGroupChanged(project="default", group="db", slots=slots)
    given.happened(given.project.id, event)
    return given


def backfill(given, parallelism):
    first, last = date(2027, 1, 1), date(2027, 1, 3)
    days = Backfill(first=first, last=last, order="oldest_first", parallelism=parallelism, total=3)
    return given.run("backfill", backfill=days)


@pytest.mark.parametrize(
    ("settings", "then"),
    [
        ({}, None),
        ({"concurrency": 3}, None),
        ({"concurrency": 2}, "concurrency"),
        ({"self_dependency": "serial"}, "concurrency"),
        ({"resource_group": "db"}, "slots"),
    ],
)
def test_a_third_instance_beside_two_that_run(settings, then):
    given = with_group(slots=2)
    given.task("t", **settings)
    for when, state in [("01 01:00", "running"), ("01 02:00", "running"), ("01 03:00", "failed")]:
        given.instance("t", when, state)

    assert limit_met(given, given.instance("t", "01 04:00")) == then


def test_no_two_instances_of_a_task_run_for_the_same_time():
    given = Given()
    given.task("t")
    given.task("other")
    given.instance("t", "01 01:00", "running")

    assert limit_met(given, given.instance("t", "01 01:00", run=given.run("manual"))) == "same_time"
    assert limit_met(given, given.instance("other", "01 01:00")) is None


def test_a_backfills_parallelism_counts_only_its_own_instances():
    given = Given()
    given.task("t")
    busy, idle = backfill(given, 1), backfill(given, 1)
    given.instance("t", "01 01:00", "running", busy)

    assert limit_met(given, given.instance("t", "02 01:00", run=busy)) == "parallelism"
    assert limit_met(given, given.instance("t", "02 01:00", run=idle)) is None


def test_an_older_version_counts_against_a_limit_that_only_the_newer_has():
    given = Given()
    given.task("t")
    given.instance("t", "01 01:00", "running")
    given.task("t", concurrency=1)

    assert limit_met(given, given.instance("t", "01 02:00")) == "concurrency"


@pytest.mark.parametrize("seed", range(10))
def test_a_claim_admits_what_a_count_of_all_running_instances_would(seed):
    random, given = Random(seed), with_group(slots=3)
    for name in "abc":
        limits = {"concurrency": random.randint(1, 4), "resource_group": "db"}
        given.task(name, **dict(random.sample(sorted(limits.items()), random.randint(0, 2))))
    runs, permits = [given.run("manual"), backfill(given, 2)], permits_in(given)

    for number in range(25):
        task, when, run = random.choice("abc"), f"01 0{random.randrange(8)}:00", random.choice(runs)
        if number % 6 == 0:  # the next claim
            permits = permits_in(given)
        asking, others = given.instance(task, when, run=run), running(given)
        held = [key for each in others for key in permits_held_by(given, each)]
        has_twin = any((o.task, o.scheduled_at) == (task, asking.scheduled_at) for o in others)
        has_room = all(held.count(key) < limit for key, limit in limits_on(given, asking))

        assert (permits.wait_for(asking) is None) == (has_room and not has_twin)
        if has_room and not has_twin:
            permits.take(given.instance(task, when, "running", run))

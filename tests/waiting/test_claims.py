"""Who holds a wait, and which limits count it."""

from commands.instances.dispatch import claim
from commands.instances.handing_over import take_some_away
from commands.runs import starting
from commands.triggers.defining import define
from domain.access.actors import WORKER
from domain.instances.instance import Instance
from domain.triggers.trigger import TriggerSet
from tests.support.client import shell

HOURLY = {"schedule": {"cycle": "hour"}}


def states(world, task):
    return [each["state"] for each in world.instances(task)]


def claim_all(world, worker="test", slots=1):
    started, more = [], True
    while more:
        alive = {(each.instance.id, 1) for each in started}
        assignments, _, more = world.do(claim, worker, slots, alive, actor=WORKER)
        started += assignments
    return started


def test_a_task_starts_with_the_first_claim_however_many_waits_are_queued(world):
    world.go_to("2027-02-01T00:30:00Z")
    waits = {f"w{n}": {"type": "wait", "for": "1d", "priority": 9} for n in range(50)}
    world.apply("w", waits | {"job": shell()}, **HOURLY)
    world.go_to("2027-02-01T01:00:00Z")
    [started], _, more = world.do(claim, "test", 1, set(), actor=WORKER)
    assert (started.instance.task, more) == ("w.job", True)


def test_one_that_a_claim_has_queued_starts_with_no_other_news(world):
    pause = {"type": "wait", "for": "1d"}
    world.apply("called", {"t": pause})
    world.apply("calling", {"call": {"type": "workflow", "run": "called"}})
    first = {"type": "virtual", "priority": 9}
    world.apply("busy", {"first": first, "t": pause | {"after": "first"}, "job": shell()})
    for workflow, task in (("calling", "called.t"), ("busy", "busy.t")):
        world.do(starting.run, "default", ("workflow", workflow), "manual", None, {})
        world.start(slots=1)
        assert states(world, task) == ["running"]


def test_its_tasks_concurrency_counts_it(world):
    world.go_to("2027-02-01T00:30:00Z")
    world.apply("w", {"t": {"type": "wait", "for": "1d", "concurrency": 2}}, **HOURLY)
    world.go_to("2027-02-01T01:00:00Z")
    claim_all(world)
    world.go_to("2027-02-01T03:00:00Z")
    claim_all(world)
    assert states(world, "w.t")[:3] == ["running", "running", "waiting"]


def test_another_worker_takes_it_up_in_the_same_attempt(world):
    world.go_to("2027-02-01T00:30:00Z")
    world.apply("w", {"t": {"type": "wait", "for": "1d"}}, **HOURLY)
    world.go_to("2027-02-01T01:00:00Z")
    claim_all(world, "first")

    def load():
        return world.do(lambda work: work.load(Instance, world.instances("w.t")[0]["id"]))

    before = load()
    world.go_to("2027-02-01T01:10:00Z")
    world.do(take_some_away, "first")
    assert load() == before.replace(worker=None)
    claim_all(world, "second")
    assert load() == before.replace(worker="second")


def test_a_watch_keeps_its_worker_until_it_changes(world):
    def set_(**settings):
        return world.do(define, "default", TriggerSet(trigger="in", cycle="day", **settings))

    set_(watch={"path": "/in"})
    claim_all(world, "first")
    assert set_(watch={"path": "/in"}, description="Orders").worker == "first"
    assert set_(watch={"path": "/other"}).worker is None

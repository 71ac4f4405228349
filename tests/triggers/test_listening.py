"""The clock starts on Monday 2027-01-04, just after midnight UTC."""

from itertools import count

import pytest

from commands.triggers import defining, sending
from domain.instances.instance import Instance
from domain.triggers.messages import Sending
from domain.triggers.trigger import TriggerSet
from infra.ledger.rebuild import rebuild
from projections.queries.explaining import explain
from tests.support.client import shell
from tests.support.projections import projected_rows

DAILY = {"cycle": "day", "at": "02:00"}

_ids = count()


def define(world, name="orders", cycle="day", **settings):
    world.do(defining.define, "default", TriggerSet(trigger=name, cycle=cycle, **settings))


def send(world, period=None, name="orders", **payload):
    body = Sending(id=str(next(_ids)), period=period, payload=payload)
    return world.do(sending.send, "default", name, body)


def ran(world):
    return [instance.task for instance in world.run_all()]


@pytest.mark.parametrize("sent", ["before", "after"])
def test_a_listener_needs_the_occurrence_of_its_own_period(world, sent):
    define(world)
    world.apply("w", {"t": shell(listens="orders", params={"rows": "0"})}, schedule=DAILY)
    send(world, "2027-01-03", rows=3)
    if sent == "after":
        world.go_to("2027-01-04T02:00Z")
        assert world.start() == []
    send(world, rows=4)
    world.restart()
    world.go_to("2027-01-04T02:00Z")

    [started] = world.start()

    assert started.params["rows"] == "4"


def test_it_waits_for_every_period_of_every_trigger(world):
    define(world, cycle="hour")
    define(world, "rates")
    yesterday = {"trigger": "orders", "window": {"unit": "day", "from": -1, "to": -1}}
    task = shell(listens=[yesterday, "rates"], params={"hour": ""})
    world.apply("w", {"t": task}, schedule=DAILY)
    world.go_to("2027-01-04T02:00Z")

    for hour in (*range(23, 7, -1), *range(7)):
        send(world, f"2027-01-03 {hour:02}:30", hour=hour)
    send(world, name="rates")
    assert world.start() == []
    id = world.instances()[0]["id"]
    explanation = world.do(lambda work: explain(work, work.load(Instance, id)))
    assert "orders --period 2027-01-03T07:00:00Z" in explanation.command
    send(world, "2027-01-03T07:00:00Z", hour=7)

    [started] = world.start()
    assert started.params["hour"] == "23"


def test_an_occurrence_counts_if_it_stood_when_the_instance_fell_due(world):
    define(world, ttl="1h")
    tasks = {
        "early": shell(listens="orders", schedule={"cycle": "day", "at": "01:00"}, retries=1),
        "late": shell(listens="orders"),
    }
    world.apply("w", tasks, schedule=DAILY)
    send(world)
    world.go_to("2027-01-04T03:00Z")

    [early] = world.start()
    world.finish(early, "error")
    world.go_to("2027-01-04T03:01Z")
    assert ran(world) == ["w.early"]
    send(world)
    assert ran(world) == ["w.late"]


def test_it_fails_at_its_wait_limit_and_holds_back_its_downstream(world):
    define(world)
    listens = {"trigger": "orders", "wait_limit": "1h"}
    world.apply("w", {"a": shell(listens=listens), "b": shell(after="a")}, schedule=DAILY)
    world.go_to("2027-01-04T02:00Z")
    world.go_to("2027-01-04T02:59Z")
    define(world, description="Looks at its listeners again.")
    assert world.instances("w.a")[0]["state"] == "waiting"

    world.go_to("2027-01-04T03:00Z")

    [failed] = world.instances("w.a")
    assert failed["state"] == "failed" and "orders did not come" in failed["message"]
    assert world.sql("SELECT state FROM runs") == [{"state": "failed"}]


@pytest.mark.parametrize("sent", ["before", "after"])
def test_a_single_occurrence_serves_all_instances_of_one_task(world, sent, database_url):
    define(world, consumption="single")
    hourly = {"cycle": "hour", "every": 1}
    world.apply("w", {"a": shell(listens="orders"), "b": shell(listens="orders")}, schedule=hourly)
    if sent == "after":
        world.go_to("2027-01-04T01:00Z")
    send(world)
    world.go_to("2027-01-04T02:00Z")

    first = ran(world)
    assert len(first) == 2 and len(set(first)) == 1
    send(world)
    assert sorted(first + ran(world)) == ["w.a", "w.a", "w.b", "w.b"]
    live = projected_rows(database_url)
    rebuild(world.ledger)
    assert projected_rows(database_url) == live


def test_a_single_occurrence_starts_one_workflow(world):
    define(world, consumption="single")
    for name in "ab":
        world.apply(name, {"t": shell()}, listens="orders")

    assert send(world).consumer == "a"
    assert ran(world) == ["a.t"]


def test_a_success_emits_its_outputs_for_its_own_date(world):
    define(world)
    in_shanghai = DAILY | {"timezone": "Asia/Shanghai"}  # the 5th there, on the 4th in UTC
    world.apply("source", {"t": shell(emits="orders", retries=1)}, schedule=in_shanghai)
    world.apply("sink", {"t": shell(params={"rows": "0"})}, listens="orders")
    world.go_to("2027-01-04T18:00Z")
    world.finish(*world.start(), "error")
    world.go_to("2027-01-04T18:01Z")
    [source] = world.start()

    world.finish(source, outputs={"rows": "7"})

    [sink] = world.start()
    assert (sink.params["rows"], sink.params["bizdate"]) == ("7", "20270104")
    [occurrence] = (row["view"] for row in world.sql("SELECT view FROM occurrences"))
    assert (occurrence["period"], occurrence["emitted_by"]) == ("2027-01-05", source.instance.id)


def test_a_manual_run_says_that_it_does_not_wait(api):
    api.put("triggers/orders", {"cycle": "day"})
    api.apply("w", {"t": shell(listens="orders"), "other": shell()}, schedule=DAILY)

    for path in ("workflows/w/run", "tasks/w.t/debug"):
        [note] = api.post(path)["notes"]
        assert "skips `listens`: it does not wait for orders" in note
    assert api.post("tasks/w.other/run")["notes"] == []

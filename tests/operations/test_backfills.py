import pytest

from commands.runs import backfills
from projections.queries.backfill_plans import BackfillRequest, plan_backfill
from tests.support.client import shell

DAILY = {"cycle": "day", "at": "02:00", "timezone": "Asia/Shanghai"}
AUGUST = {"from": "2021-08-01", "to": "2021-08-05"}


def backfill(world, **request):
    def start(work):
        plan = plan_backfill(work, "default", BackfillRequest(**AUGUST | request))
        return backfills.start(work, "default", plan, backfills.slices_of(plan))

    return world.do(start)


def day(assignment):
    return int(assignment.params["cyctime"][6:8])


def state_of_run(world):
    return world.sql("SELECT state FROM runs WHERE kind = 'backfill'")[0]["state"]


@pytest.mark.parametrize(
    ("settings", "order", "rounds"),
    [
        ({}, "oldest_first", [[1, 2], [3, 4], [5]]),
        ({}, "newest_first", [[5, 4], [3, 2], [1]]),
        ({"self_dependency": "ordered"}, "oldest_first", [[1], [2]]),
    ],
)
def test_parallelism_and_order_hold_when_the_second_day_fails(world, settings, order, rounds):
    world.apply("w", {"a": shell(**settings)}, schedule=DAILY)
    backfill(world, workflow="w", parallelism=2, order=order)

    seen = []
    while started := world.start():
        seen.append([day(each) for each in started])
        for each in started:
            world.finish(each, "error" if day(each) == 2 else "succeeded")

    assert seen == rounds
    assert (len(world.instances()), state_of_run(world)) == (5, "failed")


def test_a_backfill_leaves_slots_for_scheduled_work(world):
    world.apply("w", {"a": shell(priority=1000)}, schedule=DAILY)
    backfill(world, workflow="w")
    assert len(world.start(slots=4)) == 3

    world.go_to("2027-01-04T18:00:00Z")

    assert [each.instance.kind for each in world.start(slots=4)] == ["scheduled"]


def test_a_cancel_stops_the_making_of_a_big_backfill(world):
    world.apply("w", {"a": shell()}, schedule={"cycle": "minute"})
    run = backfill(world, workflow="w")
    [running] = world.start(slots=1)

    world.do(backfills.cancel, "default", run.id)
    world.go_to(world.clock.now)
    assert state_of_run(world) == "running"
    world.finish(running, "killed")

    assert [each["state"] for each in world.instances()] == ["killed"] * backfills.SLICE
    assert state_of_run(world) == "killed"
    assert world.sql("SELECT FROM attachments WHERE key LIKE 'plan/%'") == []


def test_the_preview_shows_versions_and_dates_and_makes_nothing(api):
    api.apply("w", {"a": shell(params={"d": "${yyyy-MM-dd-1d}", "x": "1"})}, schedule=DAILY)

    answer = api.post("backfills", {"workflow": "w", "params": {"x": "2"}} | AUGUST, dry_run=True)

    assert len(answer["preview"]) == 5
    assert answer["preview"][0] == {
        "task": "w.a",
        "version": "v1",
        "scheduled_at": "2021-07-31T18:00:00Z",
        "params": {"bizdate": "20210731", "d": "2021-07-31", "x": "2"},
    }
    assert api.items("runs") == []


def test_missing_upstreams_are_named_unless_included_or_ignored(api):
    virtual = {"type": "virtual"}
    tasks = {"a": virtual, "b": virtual | {"after": ["a"]}, "c": virtual | {"after": ["b"]}}
    api.apply("w", tasks, schedule=DAILY)

    def counts(**request):
        run = api.post("backfills", {"tasks": ["w.b"]} | AUGUST | request)
        return api.finished(run["id"])["counts"]

    refusal = api.post("backfills", {"tasks": ["w.b"]} | AUGUST, expect=409)
    assert "w.a at 2021-07-31T18:00:00Z" in refusal["detail"]
    assert counts(missing_upstream="ignore") == {"succeeded": 5}
    assert counts(missing_upstream="include") == {"succeeded": 10}
    assert counts(downstream=True) == {"succeeded": 10}


def test_a_failed_backfill_can_be_cancelled_to_clear_what_waits(api):
    api.apply("w", {"a": shell("false"), "b": shell(after=["a"])}, schedule=DAILY)
    run = api.post("backfills", {"workflow": "w", "from": "2021-08-01", "to": "2021-08-01"})
    assert api.finished(run["id"])["counts"] == {"failed": 1, "waiting": 1}

    assert api.post(f"runs/{run['id']}/cancel")["state"] == "killed"
    assert api.finished(run["id"])["counts"] == {"failed": 1, "killed": 1}


@pytest.mark.parametrize(
    ("request_", "complaint"),
    [
        ({"from": "2021-08-06"}, "reversed"),
        ({"from": "2020-01-01"}, "at most 250,000"),
        ({"params": {"nope": "1"}}, "No task of this run has this parameter"),
    ],
)
def test_bad_requests_are_refused_before_anything_is_made(api, request_, complaint):
    api.apply("w", {"a": shell()}, schedule={"cycle": "minute", "end": "2022-01-01"})

    refusal = api.post("backfills", {"workflow": "w"} | AUGUST | request_, expect=422)

    assert complaint in refusal["detail"]
    assert api.items("runs") == []

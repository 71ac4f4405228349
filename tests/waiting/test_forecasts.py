"""A baseline knows when a wait for a time ends, and how long an approval or a call takes."""

from functools import partial

from commands.baselines.promising import set_baseline
from commands.instances import approving
from domain.baselines.baseline import BaselineDefinition
from projections.baselines import usual_durations
from projections.queries.forecasts import forecast


def test_the_forecast_is_the_same_before_it_starts_and_while_it_waits(world, clock):
    tasks = {
        "five": {"type": "wait", "until": "05:00"},
        "more": {"type": "wait", "for": "2h", "after": ["five"]},
    }
    world.apply("w", tasks, schedule={"cycle": "day", "at": "02:00"})
    promise = BaselineDefinition(tasks="w.more", by="06:00")
    baseline = world.do(set_baseline, "default", "morning", promise)

    def finish():
        deadline = baseline.deadline_after(clock.now)
        return f"{world.do(partial(forecast, usual=lambda _: {}), baseline, deadline).finish:%H:%M}"

    assert finish() == "07:00"
    world.go_to("2027-01-04T02:00Z")
    world.start()
    assert world.instances("w.five")[0]["state"] == "running"
    assert finish() == "07:00"


def test_an_approval_and_a_call_are_expected_to_take_their_usual_time(world, clock):
    world.apply("called", {"job": {"type": "shell", "code": "true"}})
    tasks = {
        "ask": {"type": "approval"},
        "call": {"type": "workflow", "run": "called", "after": "ask"},
    }
    world.apply("w", tasks, schedule={"cycle": "day", "at": "02:00"})
    promise = BaselineDefinition(tasks="w.call", by="06:00")
    baseline = world.do(set_baseline, "default", "morning", promise)
    world.go_to("2027-01-04T02:00Z")
    world.start()
    clock.advance(hours=2)
    world.do(approving.decide, "default", world.instances("w.ask")[0]["id"], True)
    [job] = world.start()
    clock.advance(minutes=30)
    world.finish(job)

    world.go_to("2027-01-05T01:00Z")
    with world.ledger.datastore.get_connection() as connection:
        usual = partial(usual_durations, connection)
        outlook = world.do(forecast, baseline, baseline.deadline_after(clock.now), usual)
    assert (f"{outlook.finish:%H:%M}", outlook.without_history) == ("04:30", [])

"""A baseline knows when a wait for a time ends."""

from functools import partial

from commands.baselines.promising import set_baseline
from domain.baselines.baseline import BaselineDefinition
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

from datetime import timedelta
from functools import partial

from hypothesis import given
from hypothesis import strategies as st

from commands.baselines.promising import delete_baseline, set_baseline
from commands.instances.operating import mark_succeeded
from domain.baselines.baseline import BaselineDefinition
from domain.baselines.critical_path import Job, critical_path
from projections.baselines import usual_durations
from projections.queries.forecasts import forecast
from tests.support.alerts import alerts
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import at, eventually

DAILY = {"cycle": "day", "at": "02:00"}
START = at("2027-01-04T00:00:00Z")


@given(
    st.lists(
        st.tuples(st.integers(0, 50), st.integers(0, 20), st.sets(st.integers(0, 7))),
        min_size=1,
        max_size=8,
    )
)
def test_the_critical_path_is_a_chain_that_ends_when_a_naive_simulation_does(graph):
    hour = timedelta(hours=1)
    jobs = {n: Job(START + at * hour, took * hour) for n, (at, took, _) in enumerate(graph)}
    after = {n: [up for up in ups if up < n] for n, (_, _, ups) in enumerate(graph)}

    def finish(n):
        return max([jobs[n].earliest, *map(finish, after[n])]) + jobs[n].duration

    path = critical_path(jobs, after, list(jobs))

    keys = [key for key, _ in path]
    assert path[-1][1] == max(map(finish, jobs))
    assert path[-1][1] == sum((jobs[key].duration for key in keys), jobs[keys[0]].earliest)
    assert all(keys[n - 1] in after[keys[n]] for n in range(1, len(keys)))


def test_the_forecast_follows_past_durations_along_the_critical_path(world, clock):
    tasks = {"slow": shell(), "quick": shell(), "report": shell(after=["slow", "quick"])}
    world.apply("w", tasks, schedule=DAILY)
    promise = BaselineDefinition(tasks="w.report", by="06:00")
    baseline = world.do(set_baseline, "default", "morning", promise)

    def predict():
        with world.ledger.datastore.get_connection() as connection:
            usual = usual_durations(
                connection, [r["id"] for r in world.sql("SELECT id FROM tasks")]
            )
        deadline = baseline.deadline_after(clock.now)
        found = world.do(partial(forecast, usual=lambda _: usual), baseline, deadline)
        finish = found.finish and f"{found.finish:%H:%M}"
        return found.state, finish, [step.task for step in found.critical_path]

    def start(moment):
        world.go_to(moment)
        return {each.instance.task: each for each in world.start()}

    def end(assignment, moment, ending="succeeded"):
        clock.set(moment)
        world.finish(assignment, ending)

    first = start("2027-01-04T02:00Z")
    end(first["w.quick"], "2027-01-04T02:10Z")
    end(first["w.slow"], "2027-01-04T04:00Z")
    end(start("2027-01-04T04:00Z")["w.report"], "2027-01-04T05:00Z")
    assert predict() == ("safe", "05:00", ["w.report"])

    world.go_to("2027-01-04T12:00Z")  # tomorrow's instances do not exist yet
    assert predict() == ("safe", "05:00", ["w.slow", "w.report"])

    second = start("2027-01-05T02:00Z")
    end(second["w.slow"], "2027-01-05T04:00Z")
    clock.set("2027-01-05T04:51Z")
    assert predict() == ("at_risk", "05:51", ["w.quick", "w.report"])
    end(second["w.quick"], "2027-01-05T04:52Z", "error")
    assert predict() == ("at_risk", None, ["w.quick", "w.report"])

    world.do(mark_succeeded, "default", [second["w.quick"].instance.id], reason="checked")
    with world.ledger.datastore.get_connection() as connection:
        usual = usual_durations(connection, [second["w.quick"].instance.task_id])
    assert list(usual.values()) == [timedelta(minutes=10)]

    assert world.sql("SELECT project, name FROM baseline_tasks") == [
        {"project": "default", "name": "morning"}
    ]
    world.do(delete_baseline, "default", "morning")
    assert world.sql("SELECT * FROM baseline_tasks") == []


def test_it_alerts_before_the_miss_and_at_it_and_is_safe_again_the_next_day(start_server, clock):
    api = start_server(clock).admin
    cli = Cli(api)

    def reaches(state):
        return eventually(lambda: api.items("baselines", state=state))[0]["deadline"]

    api.apply("w", {"a": shell(), "b": shell(after=["a"])}, schedule=DAILY)
    api.post("tasks/w.a/freeze")
    cli("baseline", "set", "morning", "w.b", "--by", "06:00")

    assert reaches("at_risk") == "2027-01-04T06:00:00Z"
    assert "w.a is frozen" in alerts(api)[0]["text"]
    assert "is frozen" in cli("baseline", "show", "morning").out

    clock.set("2027-01-04T06:00:00Z")
    assert reaches("missed") == "2027-01-04T06:00:00Z"
    api.post("tasks/w.a/unfreeze")
    clock.set("2027-01-05T03:00:00Z")
    api.instance("w.b", "succeeded")
    clock.set("2027-01-05T06:00:00Z")

    eventually(lambda: api.events(type="baseline.met"))
    assert reaches("safe")
    assert [each["kind"] for each in alerts(api)][:2] == ["baseline_at_risk", "baseline_missed"]
    assert len(alerts(api, kind="baseline_missed")) == 1
    assert "morning" in cli("baseline", "list").out


def test_each_deadline_that_passed_in_an_outage_is_judged(start_server, clock):
    api = start_server(clock).admin
    api.apply("w", {"a": shell()}, schedule=DAILY)
    api.put("baselines/morning", {"tasks": "w.a", "by": "06:00"})
    api.put("alert-rules/late", {"when": "not_finished", "by": "06:00"})

    clock.set("2027-01-06T07:00:00Z")

    missed = alerts(api, 3, kind="baseline_missed")
    for day, baseline, rule in zip("456", missed, alerts(api, 3, kind="late"), strict=True):
        assert f"2027-01-0{day} 06:00" in baseline["text"]
        assert f"2027-01-0{day} 06:00" in rule["text"]


def test_a_promise_that_cannot_be_watched_is_refused(api):
    api.apply("w", {"a": shell()})

    def refusal(**changes):
        return api.put("baselines/b", {"tasks": "w.a", "by": "06:00"} | changes, expect=422)[
            "detail"
        ]

    assert "schedule in production" in refusal()
    assert "at least one task" in refusal(tasks=[])
    assert "margin" in refusal(margin="0s")

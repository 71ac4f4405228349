"""When alerts resolve and escalate, where the test plays the clock and the worker."""

from datetime import timedelta
from functools import partial

import pytest

from commands.alerts.channels import set_channel
from commands.alerts.following import acknowledge_alert, escalate_alert
from commands.alerts.overdue import close_deadline, lateness, report_blocked
from commands.alerts.raising import raise_once
from commands.alerts.watches import set_rule
from commands.baselines.promising import record_finding, set_baseline
from commands.instances import operating
from commands.projects.settings import create as create_project
from commands.tasks.withdrawing import withdraw
from domain.alerts.alert import Alert
from domain.alerts.channels import ChannelSettings
from domain.alerts.rules import RuleDefinition
from domain.baselines.baseline import Baseline, BaselineDefinition
from domain.instances.events import InstanceSucceeded
from domain.kernel.aggregates import evolve
from infra.ledger import envelope
from projections.baselines import usual_durations
from projections.queries.forecasts import examine
from projections.queries.overruns import overruns
from projections.queries.sightings import sightings
from tests.histories import library
from tests.support.alerts import resolve_mended
from tests.support.client import shell
from tests.support.scheduling import HOURLY, backfill, daily, instance_at


def notice(world):
    facts = [f for f in world.ledger.facts(0, 1000) if not isinstance(f.event, InstanceSucceeded)]
    for sighting in world.do(lambda work: list(sightings(work, facts))):
        world.do(raise_once, sighting)
    return resolve_mended(world)


def fail_all(world):
    return world.run_all(lambda _: "error")


def rerun(world, *instances):
    world.do(operating.rerun, "default", [each.id for each in instances])


def newest(world):
    [row] = world.sql("SELECT id FROM alerts ORDER BY position DESC LIMIT 1")
    return world.do(lambda work: work.load(Alert, row["id"]))


def test_a_failure_is_mended_by_its_rerun_in_every_project_and_not_by_the_next_tick(world):
    world.do(create_project, "other")
    world.apply("w", {"a": shell()}, schedule=HOURLY)
    world.apply("x", {"b": shell(after=["default:w.a"])}, "other", schedule=HOURLY)
    world.go_to("2027-01-04T01:00Z")
    [failed] = fail_all(world)
    world.go_to("2027-01-04T02:00Z")
    world.run_all()
    rerun(world, failed)
    assert notice(world) == [("upstream_failed", "open"), ("failed", "open")]

    world.run_all()

    assert notice(world) == [("upstream_failed", "resolved"), ("failed", "resolved")]


def test_a_backfill_resolves_with_its_last_failed_day_and_alerts_again_after_that(world):
    world.apply("w", {"a": shell()}, schedule=daily("02:00"))
    backfill(world, "2027-01-01", "2027-01-03", workflow="w", parallelism=3)
    world.go_to(world.clock.now)
    first, second, third = world.start()
    world.finish(first, "error")
    world.finish(second, "error")
    for each, state in ((first, "open"), (second, "resolved")):
        rerun(world, each.instance)
        world.run_all()
        assert notice(world) == [("failed", state)]

    world.finish(third, "error")

    assert notice(world) == [("failed", "resolved"), ("failed", "open")]


def test_lateness_and_a_baseline_resolve_when_all_is_done(world):
    world.apply("w", {"a": shell(), "b": shell()}, schedule=daily("02:00"))
    rule = world.do(set_rule, "default", "r", RuleDefinition(when="not_finished", by="06:00"))
    promise = BaselineDefinition(tasks=["w.a", "w.b"], by="06:00")
    id = world.do(set_baseline, "default", "b", promise).id

    def predict():
        finding = world.do(lambda work: examine(work, work.load(Baseline, id), lambda _: {}))
        world.do(record_finding, finding)
        return [state for _, state in resolve_mended(world)]

    world.go_to("2027-01-04T02:00Z")
    a, b = fail_all(world)
    assert predict() == ["open"]
    rerun(world, a, b)
    assert predict() == ["resolved"]
    fail_all(world)
    assert predict() == ["resolved", "open"]
    world.go_to("2027-01-04T06:00Z")
    late = world.do(lateness, rule, world.clock.now, [a.id, b.id])
    world.do(close_deadline, rule, world.clock.now, late)
    assert predict() == ["resolved", "open", "open", "open"]

    world.go_to("2027-01-04T07:00Z")
    for each, state in ((a, "open"), (b, "resolved")):
        rerun(world, each)
        world.run_all()
        assert [now for _, now in resolve_mended(world)[1:]] == 3 * [state]


def test_what_was_orphaned_and_blocked_resolves_when_the_edge_is_dropped(world):
    world.apply("u", {"a": shell()}, schedule=HOURLY)
    world.apply("w", {"b": shell(after=["u.a"])}, schedule=HOURLY)
    world.do(set_rule, "default", "r", RuleDefinition(when="orphaned"))
    world.do(withdraw, "default", "u.a", delete=False, force=True)
    world.go_to("2027-01-04T02:00Z")
    world.do(report_blocked, instance_at(world, "w.b", "04 01:00").id)
    assert notice(world) == [("blocked", "open"), ("orphaned", "open")]

    world.apply("w", {"b": shell()}, schedule=HOURLY, regenerating=True)

    assert notice(world) == [("blocked", "resolved"), ("orphaned", "resolved")]


def test_a_task_runs_long_past_three_times_its_usual(world):
    world.apply("w", {"a": shell()}, schedule=HOURLY)
    rule = world.do(set_rule, "default", "slow", RuleDefinition(when="running_long"))

    def after(minutes):
        world.clock.advance(minutes=minutes)
        with world.ledger.datastore.get_connection() as connection:
            usual = partial(usual_durations, connection)
            found = world.do(lambda work: list(overruns(work, [rule], usual)))
        for sighting in found:
            world.do(raise_once, sighting)
        return resolve_mended(world)

    world.go_to("2027-01-04T01:00Z")
    [first] = world.start()
    assert after(10) == []
    world.finish(first)
    world.go_to("2027-01-04T02:00Z")
    [second] = world.start()
    assert after(30) == []
    assert after(1) == after(1) == [("running_long", "open")]
    assert "has run for 31m. It usually takes 10m." in newest(world).text
    world.finish(second)
    assert after(0) == [("running_long", "resolved")]


def test_what_waits_for_a_person_or_a_file_inside_it_never_runs_long(world):
    waiting = {"type": "wait", "path": "/in"}
    world.apply("asks", {"ask": {"type": "approval"}})
    world.apply("works", {"job": shell()})
    tasks = {
        "asking": {"type": "workflow", "run": "asks"},
        "working": {"type": "workflow", "run": "works"},
        "whole": {"type": "composite", "tasks": {"landed": waiting}},
        "each": waiting | {"for_each": ["a"]},
    }
    world.apply("w", tasks, schedule=HOURLY)
    rule = world.do(set_rule, "default", "slow", RuleDefinition(when="running_long"))
    world.go_to("2027-01-04T01:00Z")
    world.start()
    world.clock.advance(minutes=30)

    def usual(ids):
        return dict.fromkeys(ids, timedelta(minutes=1))

    found = world.do(lambda work: list(overruns(work, [rule], usual)))
    assert {each.notice.title.split()[0] for each in found} == {"w.working", "works.job"}


@pytest.mark.parametrize(("acknowledged_at", "told"), [(9, "a"), (19, "ab"), (50, "aba")])
def test_escalation_follows_channels_once_round_and_stops_when_acknowledged(
    world, acknowledged_at, told
):
    channel = partial(
        ChannelSettings, service="JSON", projects=["*"], escalate_after=timedelta(minutes=10)
    )
    world.do(set_channel, channel(name="a", only_when_named=False), b"")
    world.do(set_channel, channel(name="b", only_when_named=True, escalate_to=["a"]), b"")
    world.do(set_channel, channel(name="a", only_when_named=False, escalate_to=["b"]), b"")
    world.apply("w", {"a": shell()}, schedule=daily("02:00"))
    world.go_to("2027-01-04T02:00Z")
    fail_all(world)
    notice(world)
    id = newest(world).id

    for minute in (9, 10, 19, 20, 30, 50):
        world.clock.set(f"2027-01-04T02:{minute:02}Z")
        world.do(escalate_alert, id)
        if minute == acknowledged_at:
            world.do(acknowledge_alert, "default", id)

    assert "".join(each.channel for each in newest(world).deliveries) == told


def test_alerts_that_were_raised_before_they_had_a_state_are_not_followed():
    lines = (line for recording in library.recordings().values() for line in recording)
    raised = (line for line in lines if b"alert.raised" in line and b'"escalations"' not in line)
    old = [evolve(None, envelope.decode(line)) for line in raised]

    assert old and {(a.state, a.is_followed, a.escalates_at) for a in old} == {
        ("noted", False, None)
    }

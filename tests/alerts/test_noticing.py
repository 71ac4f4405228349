"""Alerts about instances that are out of the ordinary: they never start, or have no task."""

from commands.alerts.overdue import period_end, report_blocked
from commands.alerts.raising import raise_once
from commands.instances import operating
from commands.triggers.defining import define
from domain.instances.events import InstanceFailed
from domain.triggers.trigger import TriggerSet
from projections.queries.sightings import sightings
from tests.support.alerts import alerts
from tests.support.client import shell
from tests.support.scheduling import HOURLY, daily, instance_at


def listen(world, schedule, **options):
    world.do(define, "default", TriggerSet(trigger="orders", cycle="day"))
    world.apply("w", {"a": shell(listens={"trigger": "orders", **options})}, schedule=schedule)


def raised(world):
    return [row["view"] for row in world.sql("SELECT view FROM alerts ORDER BY position")]


def test_all_that_lack_one_occurrence_are_one_alert_which_names_the_trigger(world):
    listen(world, HOURLY)
    world.go_to("2027-01-04T02:00Z")
    assert world.do(period_end, instance_at(world, "w.a", "04 01:00")) == world.clock.now

    for row in world.sql("SELECT id FROM stuck_instances"):
        world.do(report_blocked, row["id"])

    [alert] = raised(world)
    assert (alert["kind"], alert["count"], alert["users"]) == ("blocked", 2, ["admin"])
    assert "waits for the trigger orders." in alert["text"]
    assert world.sql("SELECT id FROM stuck_instances") == []


def test_a_rerun_that_reaches_its_wait_limit_again_alerts_again(world):
    listen(world, daily("02:00"), wait_limit="10m")
    world.go_to("2027-01-04T02:00Z")
    world.go_to("2027-01-04T02:10Z")
    world.do(operating.rerun, "default", [instance_at(world, "w.a", "04 02:00").id])
    world.go_to("2027-01-04T02:20Z")

    facts = [f for f in world.ledger.facts(0, 1000) if isinstance(f.event, InstanceFailed)]
    for sighting in 2 * world.do(lambda work: list(sightings(work, facts))):
        world.do(raise_once, sighting)

    first, second = raised(world)
    assert first["text"] == second["text"] and "\nThe trigger orders did not" in first["text"]


def test_a_script_that_fails_alone_holds_up_no_alert_and_has_a_provenance(api, caplog):
    api.put("scripts/check", {"type": "shell", "code": "false"})
    run = api.finished(api.post("scripts/check/run")["id"])["id"]
    api.apply("w", {"a": shell("false")})

    api.run("w")

    assert [each["title"] for each in alerts(api)] == ["w.a failed"]
    assert "No alert could be made" not in caplog.text
    [instance] = api.items("instances", run=run)
    assert api.get(f"instances/{instance['id']}/provenance")["code"] == "false"
    assert b'"seal"' in api.send("GET", f"instances/{instance['id']}/evidence").content

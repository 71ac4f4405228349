from datetime import date

import pytest

from domain.runs.run import Backfill
from domain.scheduling.needs import Needs
from domain.tasks.events import TaskTakenOffline
from tests.domain.scheduling.given import DAILY, Given

TICK = "04 02:00"


def unmet(given, instance):
    """Each as its cause, upstream and tick, with `failed` if only a person can help."""
    needs = Needs(given, instance)
    found = [need for need in needs if need.wait]
    assert needs.one_unmet() == next(iter(found), None)  # placing and claiming agree
    return [
        f"{need.wait.cause} {need.upstream_id}"
        + (f" {need.tick:%d %H:%M}" if need.tick else "")
        + " failed" * need.wait.failed
        for need in found
    ]


def pair(next_tick="05 02:00", upstream=DAILY, **edge):
    given = Given()
    given.task("up", next_tick, schedule=upstream)
    given.task("down", schedule=DAILY, after=[{"task": "up", **edge}])
    return given


def backfill(given, *tasks, **options):
    days = Backfill(
        first=date(2027, 1, 4), last=date(2027, 1, 4), order="oldest_first", total=2, **options
    )
    return given.run("backfill", *tasks, backfill=days)


@pytest.mark.parametrize(
    ("state", "if_failed", "then"),
    [
        ("waiting", "block", ["upstream up 04 02:00"]),
        ("running", "pass", ["upstream up 04 02:00"]),
        ("succeeded", "block", []),
        ("failed", "block", ["upstream up 04 02:00 failed"]),
        ("failed", "pass", []),
        ("skipped", "block", ["missing up 04 02:00"]),
    ],
)
def test_the_upstreams_instance_at_the_tick_decides(state, if_failed, then):
    given = pair(if_failed=if_failed)
    given.instance("up", TICK, state)

    assert unmet(given, given.instance("down", TICK)) == then


@pytest.mark.parametrize(
    ("next_tick", "if_missing", "then"),
    [
        (TICK, "block", ["upstream_tick up 04 02:00"]),
        (TICK, "pass", ["upstream_tick up 04 02:00"]),
        ("05 02:00", "block", ["missing up 04 02:00"]),
        ("05 02:00", "pass", []),
    ],
)
def test_a_tick_is_missing_only_once_the_cursor_has_passed_it(next_tick, if_missing, then):
    given = pair(next_tick, if_missing=if_missing)

    assert unmet(given, given.instance("down", TICK)) == then


def test_a_day_needs_each_of_its_upstreams_ticks_and_waits_on_the_last():
    given = pair("04 18:00", upstream={"cycle": "hour", "every": 6})
    given.instance("up", "04 00:00", "succeeded")
    given.instance("up", "04 12:00", "running")

    assert unmet(given, given.instance("down", TICK)) == [
        "upstream_tick up 04 18:00",
        "upstream up 04 12:00",
        "missing up 04 06:00",
    ]


@pytest.mark.parametrize(
    ("state", "then"), [("succeeded", []), ("waiting", ["upstream up 04 02:00 failed"])]
)
def test_a_backfill_replaces_a_failed_tick_once_it_has_started(state, then):
    given = pair()
    given.instance("up", TICK, "failed")
    given.instance("up", TICK, state, backfill(given, "up"))

    assert unmet(given, given.instance("down", TICK)) == then


def test_a_backfill_waits_for_its_own_instance_and_not_for_an_older_success():
    given = pair()
    given.instance("up", TICK, "succeeded")

    together, alone = backfill(given, "up", "down"), backfill(given, "down")

    assert unmet(given, given.instance("down", TICK, run=together)) == ["upstream up 04 02:00"]
    assert unmet(given, given.instance("down", TICK, run=alone)) == []


def test_a_manual_run_waits_only_for_its_own_members():
    given = pair()
    together, alone = given.run("manual", "up", "down"), given.run("manual", "down")

    assert unmet(given, given.instance("down", TICK, run=together)) == ["upstream up"]
    assert unmet(given, given.instance("down", TICK, run=alone)) == []


def test_an_upstream_that_has_left_production_orphans_it():
    given = pair()
    given.happened("up", TaskTakenOffline(task="up", version="v1"))

    assert unmet(given, given.instance("down", TICK)) == ["orphaned up"]


def test_an_ordered_task_waits_for_its_last_tick_that_was_not_skipped():
    given = Given()
    given.task("t", "05 02:00", schedule=DAILY, self_dependency="ordered")
    given.instance("t", "02 02:00", "running")
    given.instance("t", "03 02:00", "skipped")

    assert unmet(given, given.instance("t", TICK)) == ["upstream t 02 02:00"]

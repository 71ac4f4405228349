"""What submit refuses and says about edges, and how they are shown."""

import pytest

from tests.support.client import shell
from tests.support.scheduling import daily

LATER = {"start": "2090-01-01"}  # so that nothing runs on the shared server
DAILY, HOURLY = daily("02:00", **LATER), {"cycle": "hour", **LATER}
YESTERDAY = {"unit": "day", "from": -1, "to": -1}


def loop(window, forward="overlap", **b):
    return {
        "a": shell(after=[{"task": "b", "window": window}]),
        "b": shell(after=[{"task": "a", "window": forward}], **b),
    }


def upstream(api, task, **query):
    found = api.items(f"tasks/{task}/upstream", at="2090-02-02T02:00:00Z", **query)
    return [(each["task"], each["scheduled_at"][5:16]) for each in found]


@pytest.mark.parametrize(
    ("tasks", "remedy"),
    [
        (loop("overlap"), "give one `window: previous`"),
        (loop("latest"), "give one `window: previous`"),
        (loop(YESTERDAY), "no range"),
        (loop("previous", schedule=HOURLY), "same periods"),
        (loop("previous", "latest", schedule=DAILY | {"timezone": "Asia/Tokyo"}), "same zone"),
        ({"a": shell(after=[{"workflow": "w"}])}, "in a loop"),
    ],
)
def test_a_loop_that_would_wait_for_ever_is_refused(api, tasks, remedy):
    assert remedy in api.apply("w", tasks, schedule=DAILY, expect=422)["detail"]


def test_a_change_of_schedule_cannot_break_a_sound_loop(api):
    api.apply("w", loop("previous"), schedule=DAILY)
    api.save("w.b", shell(after=["a"], schedule=HOURLY))

    assert "same periods" in api.post("tasks/w.b/submit", expect=422)["detail"]


def test_allow_reference_admits_only_the_tasks_own_workflow(api):
    closed = {"a": shell(allow_reference=False), "b": shell(after=["a"])}
    api.apply("up", closed, schedule=DAILY)
    for edge in ("up.a", {"workflow": "up"}):
        refusal = api.apply("down", {"c": shell(after=[edge])}, schedule=DAILY, expect=422)
        assert "allow_reference" in refusal["detail"]

    api.apply("down", {"c": shell(after=["up.b"])}, schedule=DAILY)
    closed["b"]["allow_reference"] = False
    assert "down.c depends on it" in api.apply("up", closed, schedule=DAILY, expect=422)["detail"]


def test_a_periodic_task_cannot_wait_for_one_without_ticks(api):
    api.apply("up", {"a": shell()})

    refusal = api.apply("down", {"b": shell(after=["up.a"])}, schedule=DAILY, expect=422)

    assert "no schedule" in refusal["detail"]


def test_a_window_that_is_too_wide_is_refused_at_its_edge(api):
    edge = {"task": "a", "window": {"unit": "day", "from": 0, "to": 2}}
    tasks = {"a": shell(schedule={"cron": "* * * * * ?", **LATER}), "b": shell(after=[edge])}

    detail = api.apply("w", tasks, schedule=DAILY, expect=422)["detail"]

    assert "w.b, after.0: The window holds more than 100,000" in detail


def test_another_projects_task_is_there_only_for_those_who_may_read_it(api):
    other = api.new_project()
    other.apply("up", {"a": shell()}, schedule=DAILY)
    tasks, outsider = {"b": shell(after=[f"{other.project}:up.a"])}, api.new_user("developer")
    assert "no task" in outsider.apply("down", tasks, schedule=DAILY, expect=422)["detail"]

    api.apply("down", tasks, schedule=DAILY)

    assert upstream(api, "down.b") == [(f"{other.project}:up.a", "02-02T02:00")]
    assert upstream(outsider, "down.b") == []


def test_dependencies_are_shown_as_saved_or_as_in_production(api):
    api.apply("w", {"a": shell(), "b": shell(after=["a"])}, schedule=DAILY)
    api.save("w.b", shell(after=[{"task": "a", "window": YESTERDAY}], self_dependency="ordered"))

    assert upstream(api, "w.b") == [("w.a", "02-02T02:00")]
    assert upstream(api, "w.b", view="draft") == [("w.a", "02-01T02:00"), ("w.b", "02-01T02:00")]


def test_a_manual_task_waits_only_for_its_peers(api):
    api.apply("up", {"a": shell()}, schedule=DAILY)
    api.apply("w", {"b": shell(), "c": shell(after=["b", "up.a"])})

    assert upstream(api, "w.c") == [("w.b", "02-02T02:00")]
    assert api.run("w")["state"] == "succeeded"


def test_submit_warns_of_later_missing_and_expired_ticks(start_server, clock):
    clock.set("2027-01-04T19:30:00Z")
    api = start_server(clock).admin
    tasks = {"a": shell(), "old": shell(schedule=daily("19:00", end="2027-01-01"))}
    assert api.apply("up", tasks, schedule=daily("19:00"))["notes"] == [
        "up.old is expired: its schedule has no tick left."
    ]

    tasks = {"b": shell(after=["up.a", "up.old"])}
    later, missing, expired = api.apply("down", tasks, schedule={"cycle": "hour"})["notes"]

    assert "later than its own" in later
    assert "from: -1, to: -1" in later
    assert "flowledger backfill --task up.a --from 2027-01-04 --to 2027-01-04" in missing
    assert "up.old is expired" in expired


def test_a_schedule_that_can_never_fire_says_so(api):
    never = {"cron": "0 0 30 2 *"}

    assert "never fire" in api.send("POST", "preview/schedule", {"schedule": never}).text
    assert "never fire" in api.apply("w", {"a": shell()}, schedule=never, expect=422)["detail"]


def test_a_projects_events_hold_nothing_of_the_project_that_it_waits_for(start_server, clock):
    api = start_server(clock).admin
    other = api.new_project()
    other.apply("up", {"secret": {"type": "virtual"}}, schedule=daily("03:17"))
    join = {"type": "virtual", "after": [{"workflow": f"{other.project}:up"}]}
    api.apply("down", {"b": join}, schedule=daily("01:00"))
    clock.set("2027-01-04T01:00:00Z")
    assert api.instance("down.b")["waiting_for"] == "other_project"

    clock.set("2027-01-04T04:00:00Z")

    api.instance("down.b", "succeeded")
    theirs, ours = other.instance("up.secret"), str(api.events())
    for detail in ("03:17", "secret", theirs["id"], theirs["task_id"], theirs["run"]):
        assert detail not in ours

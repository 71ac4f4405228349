"""A workflow's `defaults`, and when a failed task is tried again."""

from datetime import timedelta

import pytest

from commands.runs import starting
from domain.instances.instance import Instance
from domain.instances.retries import retry_delay
from domain.tasks.definition import TaskDefinition
from tests.support.client import shell


def run(world, tasks, **settings):
    world.apply("w", tasks, **settings)
    world.do(starting.run, "default", ("workflow", "w"), "manual", None, {})


def test_each_task_gets_what_it_lacks_and_a_composite_only_once(world):
    tasks = {
        "bare": {"code": "true"},
        "own": shell(retries=0, timeout=0, interpreter="sh"),
        "keys": shell(for_each=["k"]),
        "join": {"type": "virtual"},
        "whole": {"type": "composite", "priority": 1, "tasks": {"a": shell()}},
    }
    defaults = {"type": "shell", "retries": 1, "timeout": "1h", "priority": 7}
    run(world, tasks, defaults=defaults | {"interpreter": "bash"})

    got = {each.instance.task: each.version.definition for each in world.start()}
    hour = timedelta(hours=1)
    assert {n: (d.retries, d.timeout, d.priority, d.interpreter) for n, d in got.items()} == {
        "w.bare": (1, hour, 7, "bash"),
        "w.own": (0, timedelta(0), 7, "sh"),
        "w.keys[k]": (1, hour, 7, "bash"),
        "w.whole/a": (1, hour, 1, "bash"),
    }
    world.restart()
    for assignment in list(world.running.values()):
        world.finish(assignment, "error")
    world.go_to(world.clock.now)
    again = [each.task for each in world.run_all(lambda _: "error")]
    assert sorted(again) == ["w.bare", "w.keys[k]", "w.whole/a"]


def test_they_stay_out_of_what_was_written_and_reach_a_task_that_is_saved_alone(api):
    api.apply("w", {"a": shell()}, defaults={"retries": 2})
    exported = api.get("workflows/w/export")
    assert (exported["defaults"], "retries" in exported["tasks"]["a"]) == ({"retries": 2}, False)
    before = len(api.events())
    api.post("apply", exported, submit=True)
    assert (len(api.events()), api.get("tasks/w.a")["status"]) == (before, "submitted")

    api.save("w.b", shell())
    assert api.post("tasks/w.b/submit")["inherited"]["defaults"] == {"retries": 2}
    assert api.save("w.b", shell(retries=0))["status"] == "modified"
    assert api.post("tasks/w.b/submit")["inherited"]["defaults"] is None
    api.apply("w", {"a": shell()}, defaults={"retries": 3})
    assert api.get("tasks/w.a")["inherited"]["defaults"] == {"retries": 3}


@pytest.mark.parametrize(
    ("defaults", "cause"),
    [
        ({"retrys": 1}, "Did you mean 'retries'?"),
        ({"retries": -1}, "greater than or equal to 0"),
        ({"after": ["a"]}, "has no default"),
        ({"params": {"a": 1}}, "beside `defaults`"),
        ({"interpreter": ["x"]}, "interpreter: "),
        ({"type": "shel"}, "Did you mean 'shell'?"),
        ({"secrets": ["NONE"]}, "There is no secret"),
    ],
)
def test_a_bad_default_is_refused(api, defaults, cause):
    assert cause in api.apply("w", {"a": shell()}, defaults=defaults, expect=422)["detail"]


def test_the_delay_grows_to_its_limit_and_is_spread_out():
    def seconds(failures, **keys):
        task = TaskDefinition(**{"retry_delay": "10s"} | keys)
        found = [retry_delay(task, failures, str(n)).total_seconds() for n in range(200)]
        return round(min(found)), round(max(found))

    growing = {"retry_backoff": 2, "max_retry_delay": "1m"}
    spans = [seconds(failures, **growing) for failures in (0, 1, 2, 3, 999)]
    assert spans == [(10, 12), (20, 24), (40, 48), (50, 60), (50, 60)]
    assert seconds(5) == (10, 10)
    assert seconds(5, retry_delay=0, retry_backoff=2) == (0, 0)
    assert seconds(0, max_retry_delay="4s", retry_backoff=2) == (4, 4)
    assert 80_000 < seconds(999, retry_backoff=100)[1] <= 86_400


def test_a_stated_exit_status_ends_the_retries_of_the_task_and_of_its_composite(world):
    part = shell(retries=9, retry_delay="10s", retry_backoff=3, no_retry_on=3)
    run(world, {"whole": {"type": "composite", "retries": 9, "tasks": {"a": part}}})
    for shortest in (10, 30):
        [started] = world.start()
        world.finish(started, "error", exit_code=1)
        until = world.do(lambda w, id: w.load(Instance, id), started.instance.id).waits_for.until
        assert shortest <= (until - world.clock.now).total_seconds() <= shortest * 1.2
        world.go_to(until)

    world.finish(*world.start(), "error", exit_code=3)

    assert [view["state"] for view in world.instances()] == ["failed", "failed"]

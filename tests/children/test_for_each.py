from datetime import timedelta

import pytest

from commands.instances.freezing import freeze_task, unfreeze_task
from commands.projects.settings import set_resource_group
from commands.runs import backfills
from domain.children.keys import MAX_KEYS, keys_in_file, keys_in_value
from domain.children.lookup import SLICE
from domain.instances.instance import RUNNING
from domain.kernel.errors import Conflict
from tests.support.client import shell
from tests.support.scheduling import HOURLY, backfill

ABC = ["a", "b", "c"]


def test_a_parent_holds_no_slot_and_its_downstream_waits_for_every_key(family, world):
    family.run({"t": shell(for_each=ABC), "next": shell(after="t")})
    for key in ABC:
        [started] = family.start(slots=1).values()
        assert started.params["key"] == key and "key" in started.outside
        assert world.do(lambda work: [a.instance for a in work.scan(RUNNING)]) == [
            started.instance.id
        ]
        assert family["t"].state == "running"
        world.finish(started)
    assert family["t"].outputs == {"keys": "3"}
    assert family.ran() == ["next"]
    assert family.run_state() == "succeeded"


def test_a_rerun_repeats_the_failed_keys_and_after_a_success_all(family):
    family.run({"t": shell(for_each=ABC, retries=1), "next": shell(after="t")})
    assert family.ran("t[b]") == ["t[a]", "t[b]", "t[c]"]
    family.tend()
    assert family.ran("t[b]") == ["t[b]"]
    assert (family["t"].state, family["t"].attempts, family.run_state()) == ("failed", 1, "failed")
    assert f"Failed: w.t[b] ({family['t[b]'].id})" in family.explain("next").summary
    family.operate("rerun", "t")
    assert family.ran() == ["t[b]", "next"]
    family.operate("rerun", "t")
    assert family.ran() == ["t[a]", "t[b]", "t[c]"]


def test_a_key_is_rerun_or_marked_alone_and_its_parent_follows(family):
    family.run({"t": shell(for_each=ABC), "next": shell(after="t")})
    family.ran("t[a]", "t[b]")
    family.operate("rerun", "t[a]")
    assert family.run_state() == "running"
    assert family.ran() == ["t[a]"]
    assert family.run_state() == "failed"
    family.operate("mark_succeeded", "t[b]")
    assert family.ran() == ["next"]


def test_killing_a_reopened_parent_ends_the_key_that_waited_for_it(family):
    family.run({"t": shell(for_each=["a"])})
    family.ran("t[a]")
    family.operate("rerun", "t[a]")
    assert [link.task for link in family.explain("t[a]").chain] == ["w.t[a]", "w.t"]
    family.operate("kill", "t")
    assert family.states() == {"t": "killed", "t[a]": "killed"}


def test_keys_come_from_an_upstream_and_follow_it_on_a_rerun(family, world):
    each = shell(after="up", inputs={"ids": "up.ids"}, for_each={"param": "ids", "as": "id"})
    family.run({"up": shell(), "t": each})
    world.finish(family.start()["up"], outputs={"ids": "a, b"})
    assert family.ran("t[b]") == ["t[a]", "t[b]"]
    family.operate("rerun", "up", downstream=True)
    world.finish(family.start()["up"], outputs={"ids": '["a", 7]'})
    started = family.start().values()
    assert {each.params["id"] for each in started} == {"a", "7"}
    for each in started:
        assert "ids" not in each.params
        world.finish(each)
    assert family.run_state() == "succeeded"


def test_no_keys_succeed_and_unreadable_ones_fail_with_the_cause(family):
    def each(value):
        return shell(params={"ids": value}, for_each={"param": "ids"})

    family.run({"none": each(""), "bad": each("[1,")})
    assert family.ran() == []
    assert family.states() == {"none": "succeeded", "bad": "failed"}
    assert "The keys in ids cannot be read. It is not a JSON array" in family["bad"].message


def test_many_keys_are_made_in_slices_and_run_within_their_limit(family, world):
    keys = [str(number) for number in range(SLICE + 10)]
    family.run({"t": shell(for_each={"keys": keys, "concurrency": 30})})
    started = world.start()
    assert len(world.instances()) == 1 + SLICE
    world.restart()
    family.tend()
    assert "as many keys run as its for_each allows" in family.explain("t[30]").summary
    for left in range(len(keys), 0, -30):
        assert len(started) == min(left, 30) and not world.start()
        for assignment in started:
            world.finish(assignment)
        started = world.start()
    assert family["t"].state == "succeeded"


def test_a_killed_parent_ends_after_its_last_process_and_a_rerun_does_the_rest(family, world):
    family.run({"t": shell(for_each={"keys": ABC, "concurrency": 1})})
    world.finish(family.start()["t[a]"])
    running = family.start()["t[b]"]
    world.do(backfills.cancel, "default", family.run_id)
    family.tend()
    assert family["t[b]"].kill_requested and family["t"].state == "running"
    with pytest.raises(Conflict, match="is being stopped"):
        family.operate("rerun", "t[c]")
    world.finish(running, "killed")
    assert (family["t"].state, family.run_state()) == ("killed", "killed")
    family.operate("rerun", "t")
    assert family.ran() == ["t[b]", "t[c]"]


def test_the_timeout_of_all_keys_kills_them_and_fails_the_parent(family, world):
    family.run({"t": shell(for_each={"keys": ABC, "timeout": "1h"}, timeout="5m")})
    running = family.start(slots=1)["t[a]"]
    assert running.version.definition.timeout == timedelta(minutes=5)
    family.tend(world.clock.now + timedelta(hours=1))
    world.finish(running, "killed")
    assert family.states() == {"t": "failed", "t[a]": "killed", "t[b]": "killed", "t[c]": "killed"}
    assert "timed out" in family["t"].message


def test_freezing_the_task_or_one_key_holds_the_parent_open(family, world):
    family.run({"t": shell(for_each=ABC)})
    running = family.start(slots=1)["t[a]"]
    family.operate("freeze", "t[c]")
    world.do(freeze_task, "default", "w.t")
    world.finish(running)
    assert family.ran() == []
    world.do(unfreeze_task, "default", "w.t", overdue=True)
    assert family.ran() == ["t[b]"]
    assert f"instance unfreeze {family['t[c]'].id}" in family.explain("t").command


def test_keys_satisfy_no_edge_and_a_serial_parent_keeps_its_turn(family, world):
    tasks = {"t": shell(for_each=["a", "b"], self_dependency="serial"), "next": shell(after="t")}
    world.apply("w", tasks, schedule=HOURLY)
    family.tend("2027-01-04T02:00:00Z")
    first = family.start()
    assert [a.instance.scheduled_at.hour for a in first.values()] == [1, 1]
    world.finish(first["t[b]"])
    assert not family.start()
    world.finish(first["t[a]"])
    assert sorted(family.ran()) == ["next", "next", "t[a]", "t[b]"]


def test_a_backfill_counts_parents_and_a_resource_group_counts_keys(family, world):
    world.do(set_resource_group, "default", "g", 2)
    world.apply("w", {"t": shell(for_each=ABC, resource_group="g")}, schedule={"cycle": "day"})
    backfill(world, "2027-01-01", "2027-01-02", workflow="w", parallelism=1)
    started = family.start()
    assert list(started) == ["t[a]", "t[b]"]
    for assignment in started.values():
        world.finish(assignment)
    assert [instance.scheduled_at.day for instance in world.run_all()] == [1, 2, 2, 2]


@pytest.mark.parametrize(
    "name, content",
    [
        ("k.txt", b"007\nS\xc3\xa3o Paulo, SP\n"),
        ("k.txt", b"\xef\xbb\xbf007 \r\n\r\nS\xc3\xa3o Paulo, SP\r\n007"),
        ("k.json", b'\xef\xbb\xbf["007", "S\\u00e3o Paulo, SP"]'),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(name, content):
    assert keys_in_file(name, content) == ["007", "São Paulo, SP"]


def test_a_file_that_would_be_misread_is_refused():
    for name, content, cause in (
        ("k.csv", b"region\neu\n", "header"),
        ("k.txt", b"\n", "empty"),
        ("k.txt", "é".encode("utf-16"), "not UTF-8"),
    ):
        with pytest.raises(ValueError, match=cause):
            keys_in_file(name, content)


@pytest.mark.parametrize(
    "value, cause",
    [
        (",".join(map(str, range(MAX_KEYS + 1))), "over 50,000 keys"),
        ("x" * 257, "over 256 characters"),
        ('["a\\u0000"]', "control character"),
        ('[{"a": 1}]', "A key is a number, or text"),
        ("[" * 60_000, "not a JSON array"),
    ],
    ids=range(5),
)
def test_bad_keys_are_refused_with_the_cause(value, cause):
    with pytest.raises(ValueError, match=cause):
        keys_in_value(value)

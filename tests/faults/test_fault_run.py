"""One short fault run. Then the checker is shown the same evidence with faults planted in it."""

import copy
import shutil

import pytest

from tests.faults import checker
from tests.faults.run import fault_run


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    if not shutil.which("redis-server"):
        pytest.skip("redis-server is not installed")
    return fault_run(tmp_path_factory.mktemp("faults"), seed=1, faults=12, gap=0.3)


def first(evidence, type, **data):
    return next(e for e in evidence.of_type(type) if data.items() <= e["data"].items())


def command(evidence):
    return evidence.of_type("token.issued")[-1]


def a_tick(evidence):
    return first(evidence, "instance.created", task="ticking.c")


def repeat(evidence, event, **changes):
    evidence.events.insert(evidence.events.index(event), event | changes)


def to_front(items, item):
    items.insert(0, items.pop(items.index(item)))


def start_of_d(evidence):
    done = first(evidence, "instance.succeeded", task="ticking.d")
    return ("start", done["subject"], str(done["data"]["attempt"]))


PLANTED = {
    "recorded 0 times": lambda e: e.events.remove(command(e)),
    "recorded 2 times": lambda e: repeat(e, command(e), correlationid="another"),
    "taken 0 times": lambda e: e.events.remove(first(e, "occurrence.sent")),
    "taken 2 times": lambda e: repeat(e, first(e, "occurrence.sent")),
    "has 0 instances": lambda e: e.events.remove(a_tick(e)),
    "has 2 instances": lambda e: repeat(e, a_tick(e), subject="twin"),
    "during attempt": lambda e: repeat(e, first(e, "instance.started")),
    "which was not running": lambda e: repeat(e, first(e, "instance.succeeded")),
    "two live processes": lambda e: e.journal.append(("overlap", *start_of_d(e)[1:])),
    "twice or unclaimed": lambda e: e.journal.append(start_of_d(e)),
    "without running to its end": lambda e: e.journal.remove(("end", *start_of_d(e)[1:])),
    "by the ledger": lambda e: to_front(e.events, first(e, "instance.started", task="ticking.d")),
    "by the journal": lambda e: to_front(e.journal, start_of_d(e)),
    "never succeeded": lambda e: e.events.remove(first(e, "instance.succeeded")),
    "Kafka lacks 1 events": lambda e: e.from_kafka.pop(7),
    "the feed's follower": lambda e: e.from_feed.pop(7),
    "was changed": lambda e: e.audit.update(verified=False, problem="Position 7 was changed."),
}


def test_nothing_is_lost_doubled_or_stuck_and_the_checker_would_have_seen_it(outcome):
    assert len(outcome.struck) == 12
    assert outcome.cuts > 0
    assert outcome.archived > 0
    assert outcome.violations == []

    for complaint, plant in PLANTED.items():
        evidence = copy.deepcopy(outcome.evidence)
        plant(evidence)
        assert complaint in "\n".join(checker.violations(evidence))

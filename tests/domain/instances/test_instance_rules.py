from datetime import timedelta

import pytest

from domain.instances import decisions
from domain.instances import events as e
from domain.instances.decisions import Report
from domain.instances.instance import QUEUE
from domain.instances.waits import Hold
from domain.kernel.errors import Conflict
from domain.tasks.definition import TaskDefinition
from tests.support.instances import ABOUT, NOW, folded, instance, types

STARTED = e.InstanceStarted(**ABOUT, attempt=1, version="v1", code_hash="", params={}, worker="w")
FAILED = e.InstanceFailed(**ABOUT, attempt=1, failure="error", message="No.", will_retry=False)
OF_TASK = Hold(subject="task_1", by="bo", at=NOW)
GIVEN = {
    "waiting": [],
    "frozen": [e.InstanceFrozen(**ABOUT)],
    "running": [STARTED],
    "succeeded": [STARTED, e.InstanceSucceeded(**ABOUT, attempt=1)],
    "failed": [STARTED, FAILED],
    "killed": [STARTED, e.InstanceKilled(**ABOUT, attempt=1)],
    "skipped": [e.InstanceSkipped(**ABOUT, message="Gone.")],
}
REFUSED = None


def ended(given, report, **settings):
    return decisions.end_attempt(given, report, TaskDefinition(**settings), NOW)


@pytest.mark.parametrize(
    ("state", "on_freeze", "on_kill", "on_mark"),
    [
        ("waiting", ["frozen"], ["killed"], ["succeeded"]),
        ("frozen", [], ["killed"], ["succeeded"]),
        ("running", REFUSED, ["kill_requested"], REFUSED),
        ("succeeded", REFUSED, REFUSED, []),
        ("failed", REFUSED, REFUSED, ["succeeded"]),
        ("killed", REFUSED, [], ["succeeded"]),
        ("skipped", REFUSED, REFUSED, ["succeeded"]),
    ],
)
def test_each_operation_in_each_state(state, on_freeze, on_kill, on_mark):
    given = instance(*GIVEN[state])
    assert given.state == state

    for decide, then in [
        (decisions.freeze, on_freeze),
        (decisions.kill, on_kill),
        (decisions.mark_succeeded, on_mark),
    ]:
        if then is REFUSED:
            with pytest.raises(Conflict, match=f"is {state}, and"):
                decide(given)
        else:
            assert types(decide(given)) == then
            assert decide(folded(given, *decide(given))) == []


@pytest.mark.parametrize(
    ("policy", "allowed"),
    [
        ("always", {"succeeded", "failed", "killed", "skipped"}),
        ("on_failure", {"failed", "killed", "skipped"}),
        ("never", {"skipped"}),  # it never ran
    ],
)
def test_the_rerun_policy(policy, allowed):
    for state, events in GIVEN.items():
        if state in allowed:
            decisions.require_rerunnable(instance(*events), TaskDefinition(rerun=policy))
        else:
            with pytest.raises(Conflict):
                decisions.require_rerunnable(instance(*events), TaskDefinition(rerun=policy))


def test_a_timeout_spends_a_retry_and_a_rerun_gives_them_back():
    [first] = ended(instance(STARTED), Report(1, "timed_out"), retries=1, retry_delay="30s")
    assert first.retry_at == NOW + timedelta(seconds=30)

    retrying = instance(STARTED, first, STARTED.replace(attempt=2))
    [second] = ended(retrying, Report(2, "error"), retries=1)
    assert not second.will_retry

    again = folded(retrying, second, e.InstanceRerun(**ABOUT, version="v2", priority=5))
    assert (again.message, again.version, again.priority) == (None, "v2", 5)
    assert ended(folded(again, STARTED.replace(attempt=3)), Report(3, "error"), retries=1)[
        0
    ].will_retry


@pytest.mark.parametrize("ending", ["killed", "error", "timed_out", "lost"])
def test_a_kill_is_never_retried_and_says_whose_it_was(ending):
    given = folded(instance(STARTED), e.KillRequested(**ABOUT), reason="stuck")

    then = folded(given, *ended(given, Report(1, ending), retries=5), actor="system:worker")

    assert (then.state, then.message) == ("killed", "Killed by ana: 'stuck'.")


def test_a_lost_attempt_is_not_repeated_if_reruns_are_forbidden():
    assert not ended(instance(STARTED), Report(1, "lost"), retries=5, rerun="never")[0].will_retry
    assert ended(instance(STARTED), Report(1, "error"), retries=5, rerun="never")[0].will_retry


def test_a_late_or_repeated_report_changes_nothing():
    assert ended(instance(*GIVEN["failed"]), Report(1, "succeeded")) == []
    assert ended(instance(STARTED.replace(attempt=2)), Report(1, "succeeded")) == []


def test_an_instance_under_its_tasks_freeze_can_get_one_of_its_own():
    given = instance(hold=OF_TASK)

    own = folded(given, *decisions.freeze(given))

    assert own.hold.subject == own.id
    assert decisions.freeze(own, OF_TASK) == decisions.freeze(given, OF_TASK) == []


def test_the_queue_goes_by_priority_then_age_with_backfills_last():
    def place(**details):
        [entry] = (x for x in instance(**details).entries() if x.index_name == QUEUE.name)
        return entry.order

    places = [
        place(priority=1000),
        place(scheduled_at=NOW - timedelta(days=1)),
        place(),
        place(priority=-1000),
        place(kind="backfill", priority=1000, sequence=9),
        place(kind="backfill", priority=1000, sequence=10),
    ]
    assert places == sorted(places)

from datetime import date

import pytest

from domain.instances import events as e
from domain.instances.waits import Wait
from domain.runs import run as r
from tests.support.instances import ABOUT, folded, instance, types

KIND = {"kind": "backfill"}
DAY = date(2027, 1, 1)

QUEUED = instance()
BEHIND_A_FAILURE = instance(waits_for=Wait(cause="upstream", failed=True))
FAILED = instance(e.InstanceFailed(**ABOUT, failure="error", message="", will_retry=False))
KILLED = instance(e.InstanceKilled(**ABOUT))
CANCELLED = [r.RunCancelRequested(**KIND), r.RunCancelled(**KIND)]


def run(*events, made=5):
    created = r.RunCreated(**KIND, backfill=r.Backfill(first=DAY, last=DAY, total=5))
    return folded(None, created, r.RunExtended(**KIND, made=made), *events)


@pytest.mark.parametrize(
    ("given", "unfinished", "setback", "then"),
    [
        (run(), None, None, ["succeeded"]),
        (run(), QUEUED, FAILED, []),
        (run(), BEHIND_A_FAILURE, FAILED, ["failed"]),
        (run(), BEHIND_A_FAILURE, None, ["failed"]),
        (run(), BEHIND_A_FAILURE, KILLED, ["killed"]),
        (run(made=3), None, FAILED, []),
        (run(*CANCELLED, made=3), None, None, ["killed"]),
        (run(r.RunFailed(**KIND)), None, FAILED, []),
        (run(r.RunFailed(**KIND)), QUEUED, None, ["reopened"]),
        (run(r.RunFailed(**KIND)), None, None, ["succeeded"]),
        (run(r.RunFailed(**KIND), *CANCELLED), None, FAILED, ["killed"]),
        (run(r.RunSucceeded(**KIND)), BEHIND_A_FAILURE, None, ["failed"]),
    ],
)
def test_a_run_follows_its_instances(given, unfinished, setback, then):
    assert types(r.conclude(given, unfinished, setback)) == then


def test_only_a_run_with_something_left_is_cancelled():
    failed = run(r.RunFailed(**KIND))

    assert types(r.cancel(run())) == ["cancel_requested"]
    assert types(r.cancel(failed, has_unfinished=True)) == ["cancel_requested"]
    assert r.cancel(failed) == r.cancel(run(CANCELLED[0]), has_unfinished=True) == []

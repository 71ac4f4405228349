import pytest

from domain.kernel.errors import Conflict, Forbidden
from domain.releases import release as releases
from domain.releases.release import Bundled, ReleaseApproved
from domain.workflows.definition import MAX_TASKS
from infra.ledger.envelope import MAX_EVENT_BYTES
from tests.support.streams import folded

PENDING = folded(None, *releases.request([Bundled(id="t", name="t", version="v1")], ["ana", "ben"]))


def test_no_author_may_approve():
    with pytest.raises(Forbidden, match="ben is an author"):
        releases.approve(PENDING, "ben", ())


@pytest.mark.parametrize(("issuers", "flagged"), [(["admin"], False), (["cy", "ana"], True)])
def test_a_token_that_passed_through_an_author_is_flagged(issuers, flagged):
    assert releases.approve(PENDING, "cy", issuers) == [ReleaseApproved(token_from_author=flagged)]


def test_a_decision_is_final():
    approved = folded(PENDING, *releases.approve(PENDING, "cy", ()), by="cy")
    rejected = folded(PENDING, *releases.reject(PENDING), by="cy")

    assert releases.approve(approved, "cy", ()) == releases.reject(rejected) == []
    with pytest.raises(Conflict, match="cy has approved"):
        releases.reject(approved)
    with pytest.raises(Conflict, match="cy has rejected"):
        releases.approve(rejected, "cy", ())


def test_the_largest_workflow_fits_in_events():
    tasks = tuple(
        Bundled(id=f"task_{n:020x}", name="数" * 20, version="v1") for n in range(MAX_TASKS)
    )

    events = releases.request(tasks, ["ana"], description="数" * 4000)

    assert max(len(event.model_dump_json().encode()) for event in events) < MAX_EVENT_BYTES
    assert folded(None, *events).tasks == tasks

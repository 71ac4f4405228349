import pytest

from domain.kernel.errors import Conflict
from domain.workflows import workflow as workflows
from domain.workflows.definition import WorkflowSettings
from domain.workflows.workflow import WorkflowCreated
from tests.support.streams import folded

NEW = folded(None, WorkflowCreated(workflow="w", type="manual", settings=WorkflowSettings()))
SUBMITTED = folded(NEW, *workflows.submit(NEW, None))
OTHER = WorkflowSettings(params={"a": "1"})


@pytest.mark.parametrize(
    ("events", "status"),
    [
        (workflows.save(SUBMITTED, OTHER), "modified"),
        (workflows.change_tasks(SUBMITTED, added=["t"]), "modified"),
        (workflows.describe(SUBMITTED, "finance", "Daily sales"), "submitted"),
        (workflows.rename(SUBMITTED, "x"), "submitted"),
    ],
)
def test_only_settings_and_membership_modify_it(events, status):
    assert (NEW.status, folded(SUBMITTED, *events).status) == ("draft", status)


def test_its_creator_stays_an_owner():
    assert workflows.change_owners(NEW, []) == []
    assert folded(NEW, *workflows.change_owners(NEW, ["ben"])).owners == ("ana", "ben")


def test_unsubmitted_settings_are_their_authors():
    edited = folded(SUBMITTED, *workflows.save(SUBMITTED, OTHER), by="ben")

    with pytest.raises(Conflict, match="settings by ben"):
        workflows.require_no_foreign_draft(edited, "ana", WorkflowSettings())

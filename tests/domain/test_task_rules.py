import pytest

from domain.kernel.errors import BaseVersionRequired, Conflict, Locked, Stale
from domain.kernel.versions import version_after
from domain.tasks import decisions
from domain.tasks import events as e
from domain.tasks.definition import TaskDefinition
from domain.tasks.versions import Inherited, Submission
from tests.support.clock import at
from tests.support.streams import folded


def code(text, **settings):
    return TaskDefinition(type="shell", code=text, **settings)


def saved(task, definition, by="ana"):
    return folded(task, *decisions.save(task, by, definition, {}), by=by)


def candidate(task, by="ana", **inherited):
    return Submission(
        version=version_after(task.submitted and task.submitted.version, "v"),
        saved_as=task.draft.version,
        definition=task.draft.definition,
        authors=tuple(dict.fromkeys([*task.authors, by])),
        inherited=Inherited(**inherited),
    )


def submitted(task, by="ana"):
    return folded(task, *decisions.submit(task, by, candidate(task, by), None), by=by)


def released(task):
    version, now = task.submitted, at("2027-01-04T00:00:00Z")
    event = e.TaskReleased(task="t", version=version.version, authors=(), ticks_after=now)
    return folded(task, event)


@pytest.fixture
def task():
    return saved(folded(None, e.TaskCreated(task="t", owner="ana")), code("one"))


def test_a_request_that_is_already_satisfied_yields_no_events(task):
    assert decisions.save(task, "ben", code("one", queue=None), {}) == []
    assert decisions.save(task, "ana", code("one", retries=0), {})  # it overrides a default
    assert decisions.roll_back(task, "ben", "s1", code("one"), {}) == []
    assert decisions.unlock(task, "ben") == []
    assert decisions.unfreeze(task) == []
    assert decisions.change_owner(task, "ana") == []
    assert decisions.move(task, "t", None, "") == []


def test_code_is_stored_only_when_it_changes(task):
    [event] = decisions.save(task, "ana", code("one", retries=2), {})

    assert (event.version, event.same_code, event.definition.code) == ("s2", True, None)
    assert folded(task, event).draft.definition == code("one", retries=2)


def test_a_save_names_the_version_that_it_started_from(task):
    task = saved(task, code("two"), by="ben")

    with pytest.raises(BaseVersionRequired):
        decisions.require_base(task, None)
    with pytest.raises(Stale, match="ben has saved t as s2"):
        decisions.require_base(task, "s1")


def test_status_and_the_need_to_submit(task):
    assert (task.status, decisions.needs_submit(task, candidate(task))) == ("draft", True)
    task = submitted(task)
    assert (task.status, decisions.needs_submit(task, candidate(task))) == ("submitted", False)
    assert decisions.needs_submit(task, candidate(task, params={"a": "1"}))
    assert saved(task, code("two")).status == "modified"
    assert folded(released(task), e.TaskTakenOffline(task="t", version="v1")).status == "draft"


@pytest.mark.parametrize(
    "decide",
    [
        lambda task, user: decisions.save(task, user, code("two"), {}),
        lambda task, user: decisions.submit(task, user, candidate(task), None),
        lambda task, user: decisions.roll_back(task, user, "s1", code("two"), {}),
        decisions.unlock,
    ],
)
def test_only_the_holder_gets_past_a_lock(task, decide):
    task = folded(task, *decisions.lock(task, "ana"))

    assert len(decide(task, "ana")) == 1
    with pytest.raises(Locked, match="locked by ana"):
        decide(task, "ben")


def test_taking_a_lock_over_is_explicit_and_recorded(task):
    task = folded(task, *decisions.lock(task, "ana"))

    assert decisions.lock(task, "ana") == []
    with pytest.raises(Locked):
        decisions.lock(task, "ben")
    assert decisions.lock(task, "ben", take_over=True) == [e.TaskLocked(task="t", taken_from="ana")]


def test_a_rollback_restores_settings_but_not_dependencies(task):
    task = saved(task, code("new", after=["b"], timeout="1m"))
    old = code("old", after=["a"], self_dependency="ordered", retries=2)

    assert decisions.restored(task, old) == code("old", after=["b"], retries=2)


def test_a_change_of_owner_names_both(task):
    assert decisions.change_owner(task, "ben") == [
        e.TaskOwnerChanged(task="t", owner="ben", previous_owner="ana")
    ]


def test_a_frozen_task_freezes_no_further_and_can_thaw(task):
    task = folded(task, *decisions.freeze(task))

    assert decisions.freeze(task) == []
    assert folded(task, *decisions.unfreeze(task)).hold is None


def test_authors_are_those_since_the_live_version(task):
    task = saved(submitted(task, by="ben"), code("two"), by="cy")

    assert task.authors == ("ana", "ben", "cy")
    assert released(task).authors == ("cy",)


def test_a_draft_is_its_authors_until_it_is_submitted(task):
    with pytest.raises(Conflict, match="draft by ana"):
        decisions.require_no_foreign_draft(task, "ben")
    decisions.require_no_foreign_draft(submitted(task), "ben")

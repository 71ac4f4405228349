"""What was stored is read by its shape alone, whatever the rules for input have become."""

from datetime import timedelta

import pytest
from pydantic import ValidationError

from domain.instances.events import ChildrenPlanned
from domain.instances.instance import Instance
from domain.kernel.model import Model
from domain.kernel.stored import load
from domain.tasks.definition import TaskDefinition
from tests.support.instances import ABOUT, instance

REFUSED_TODAY = [
    {"retries": 5000},
    {"tags": [""]},
    {"resources": ["../lib/helpers.py"]},
    {"timeout": "9999d"},
    {"params": {"FLOWLEDGER_X": "1"}},
    {"schedule": {"cycle": "minute", "every": 100_000, "timezone": "Mars/Olympus"}},
    {"after": [{"task": "a", "workflow": "b"}]},
    {"after": [{"task": "a", "window": {"unit": "year", "from": -99, "to": 0}}]},
    {"for_each": [""]},
    {"tasks": {"no!": {"listens": ["no!"]}}},
]


@pytest.mark.parametrize("stored", REFUSED_TODAY, ids=str)
def test_what_input_may_not_hold_is_read_back_whole(stored):
    with pytest.raises(ValidationError):
        TaskDefinition.model_validate(stored)

    assert load(TaskDefinition, stored).as_written() == stored


def test_stored_values_get_their_types():
    definition = load(TaskDefinition, {"timeout": "1h", "after": ["a"], "for_each": ["x"]})

    assert definition.timeout == timedelta(hours=1)
    assert (definition.after[0].task, definition.for_each.keys) == ("a", ("x",))
    with pytest.raises(ValidationError):
        load(TaskDefinition, {"retries": "several"})


def test_an_old_shape_is_upcast_wherever_it_is_nested():
    class Limit(Model):
        seconds: int

        @staticmethod
        def upcast(stored):
            return {"seconds": stored["minutes"] * 60} if "minutes" in stored else stored

    class Limits(Model):
        each: tuple[Limit, ...]

    read = load(Limits, {"each": [{"minutes": 2}, {"seconds": 5}, Limit(seconds=7)]})

    assert [limit.seconds for limit in read.each] == [120, 5, 7]


def test_a_parents_snapshot_of_format_1_keeps_its_children():
    planned = ChildrenPlanned(
        **ABOUT, attempt=1, steps_digest="d", total=3, repeats="all", basis=""
    )
    parent = instance(planned)
    snapshot = parent.model_dump(mode="json")
    snapshot["brood"] = snapshot.pop("children")

    assert load(Instance, snapshot) == parent

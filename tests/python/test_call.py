"""`call`: a function's arguments and outputs."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Any, Literal, TypedDict

import pytest
from pydantic import BaseModel

from infra.task_types.calling import _converted, _outputs

PIPELINE = b"""
from __future__ import annotations
from datetime import date

def extract(day: date, limit=5, *, key: str, absent: int = 3) -> Unimported:
    assert (key, absent) == ("confidential", 3)
    return {"rows": limit + 1, "days": [day], "note": "a\\r\\nb\\n", "nothing": None}

async def load(rows: int, /, days: list[date], **rest):
    assert "key" not in rest
    return {"said": f"{rows * 2} {days[0]:%A} {rest['limit']}"}

def counts(): return 3
def divides(): 1 / 0
def takes(day: int): pass
def lacks(region): pass
"""


def call(target, **settings):
    return {"type": "python", "call": target, "resources": ["pipeline.py"], **settings}


def origin(api, task):
    return api.get(f"instances/{api.instance(task)['id']}/provenance")


def test_functions_hand_values_on(api):
    api.put("resources/pipeline.py", PIPELINE)
    api.put("secrets/key", {"value": "confidential"})
    inputs = {"rows": "a.rows", "days": "a.days"}
    own = "def main(limit: float): return {'half': limit / 2}\nassert __name__ != '__main__'"
    tasks = {
        "a": call("pipeline:extract", secrets=["key"]),
        "b": call("pipeline:load", after=["a"], inputs=inputs, secrets=["key"]),
        "c": call("main", code=own),
    }
    api.apply("w", tasks, params={"day": "20270104", "limit": "9"})
    assert api.run("w")["state"] == "succeeded"
    expected = {"rows": "10", "days": '["2027-01-04"]', "note": "a\r\nb\n"}
    assert origin(api, "w.a")["outputs"] == expected
    assert origin(api, "w.b")["outputs"] == {"said": "20 Monday 9"}
    assert origin(api, "w.c")["outputs"] == {"half": "4.5"}


def test_a_failure_names_its_cause(api):
    causes = {
        "pipeline:counts": "returned int. Return a dict",
        "pipeline:divides": "raised ZeroDivisionError",
        "pipeline:takes": "The argument day of pipeline:takes cannot be read as int.",
        "pipeline:lacks": "needs the argument region",
        "pipeline:absent": "pipeline has no function absent",
        "pipelin:load": "There is no module pipelin.",
    }
    api.put("resources/pipeline.py", PIPELINE)
    api.apply("w", {f"t{n}": call(each) for n, each in enumerate(causes)}, params={"day": "Monday"})
    api.run("w")
    for number, cause in enumerate(causes.values()):
        assert cause in origin(api, f"w.t{number}")["message"]
    assert "flowledger_call" not in api.log("w.t1")
    assert "It is 'Monday'" in api.log("w.t2")


def test_a_submit_refuses_what_cannot_be_called(api):
    for task, refusal in [
        ({"call": "pipeline.py:load"}, "Write `module:function`"),
        ({"call": "lib/pipeline:load"}, "Write `module:function`"),
        ({"call": "pipeline.load"}, "Write pipeline:load"),
        ({"call": "pipeline:load", "code": "print()"}, "would never run"),
        ({"call": "load"}, "It has no code"),
    ]:
        assert refusal in str(api.apply("w", {"a": {"type": "python", **task}}, expect=422))


class Colour(Enum):
    RED = "red"


@dataclass
class Order:
    total: Decimal
    day: date | None


class Row(TypedDict):
    n: int


class Customer(BaseModel):
    born: date


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (str, "007"),
        (int, 2**70),
        (float, 0.1),
        (bool, False),
        (Decimal, Decimal("0.10000000000000000001")),
        (datetime, datetime(2027, 1, 4, 5, tzinfo=UTC)),
        (Path, Path("a/b")),
        (Colour, Colour.RED),
        (Literal[1, "a"], 1),
        (int | None, 0),
        (list[int | str], [1, "2"]),
        (tuple[date, bool], (date(2027, 1, 4), True)),
        (set[int], {1, 2}),
        (dict[int, Any], {1: [1.5, None]}),
        (list[Order], [Order(Decimal("1.10"), None)]),
        (Row, {"n": 1}),
        (Customer, Customer(born=date(2000, 1, 1))),
    ],
)
def test_an_output_reads_back_as_the_same_argument(hint, value):
    read = _converted(_outputs({"x": value}, "f")["x"], hint)
    assert (read, type(read)) == (value, type(value))


def test_text_is_converted_exactly_or_not_at_all():
    assert _converted("", int | None) is None
    assert _converted("False", bool) is False
    assert _converted("[0.10000000000000000001]", list[Decimal]) == [
        Decimal("0.10000000000000000001")
    ]
    for text, hint in [
        ("maybe", bool),
        ("1.5", int),
        ("[1.5]", list[int]),
        ("[null]", list[str]),
        ("a,b", list[str]),
        (json.dumps("ab"), list[str]),
        ("[1]", tuple[int, int]),
        ("blue", Colour),
    ]:
        with pytest.raises(ValueError):
            _converted(text, hint)

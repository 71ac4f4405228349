import pytest
from pydantic import TypeAdapter

from domain.parameters.values import BUILT_INS, Moment, Params, Values, built_ins, resolve
from tests.domain.parameters.support import MOMENT
from tests.domain.schedules.support import refusal, table, utc


def test_parameters_are_a_map_or_text():
    read = TypeAdapter(Params).validate_python
    assert read("a=${yyyyMMdd}; b = 1=2 ;c=;") == {"a": "${yyyyMMdd}", "b": "1=2", "c": ""}
    assert read({"n": 10, "x": 1.5, "on": True}) == {"n": "10", "x": "1.5", "on": "true"}


def test_outside_values_are_not_read_as_expressions():
    outside = TypeAdapter(Values).validate_python({"a": "${YYYY}", "b": "${yyyy} ${bizdate}"})
    assert resolve({}, outside, {"bizdate": "1"}, MOMENT) == {**outside, "bizdate": "1"}


@pytest.mark.parametrize("kind", [Params, Values])
@pytest.mark.parametrize(
    ("written", "says"),
    [
        ({"biz-date": "1"}, "Did you mean 'biz_date'?"),
        ({"a\n": "1"}, "environment variable"),
        ({"FLOWLEDGER_OUTPUT": "1"}, "reserved"),
        ({"a": "\0"}, "NUL"),
        ({"a": "\ud800"}, "surrogate"),
        ({"a": [1]}, "text, a number or a boolean"),
        ({"a": "数" * 30_000}, "at most 64 KiB"),
        (dict.fromkeys("abc", "x" * 60_000), "at most 128 KiB"),
        ({f"p{n}": "" for n in range(201)}, "at most 200"),
        ("a=1; b", "'b' has no '='"),
        ("a=1; a=2", "given twice"),
    ],
)
def test_refusals(kind, written, says):
    assert says in refusal(kind, written)[1]


def test_built_ins_are_local_to_the_schedule():
    moment = Moment(table(cycle="day", timezone="Asia/Shanghai"), utc("2027-02-28T18:30"))
    values = built_ins(moment, task_name="load", task_id="t", instance_id="i", attempt=2)
    expected = ["20270228", "20270301023000", "2027-02-28T18:30:00Z", "load", "t", "i", "2"]
    assert values == dict(zip(BUILT_INS, expected, strict=True))


def test_outside_wins_over_declared_and_that_over_built_in():
    values = resolve({"a": "own", "b": "own"}, {"a": "run"}, dict.fromkeys("abc", "given"), MOMENT)
    assert values == {"a": "run", "b": "own", "c": "given"}


def test_a_declared_value_never_takes_in_an_outside_one():
    outside = {"region": "$(x)", "bizdate": "$(y)"}
    values = resolve({"path": "${bizdate}/${region}"}, outside, {"bizdate": "20210809"}, MOMENT)
    assert values["path"] == "20210809/${region}"

"""A parameter's rules hold wherever its value comes from."""

import pytest
from pydantic import ValidationError

from domain.parameters.declarations import Parameter
from tests.support.client import shell

LIMIT = {"type": "integer", "default": 10, "min": 1}
TYPED = {"limit": LIMIT, "region": {"choices": ["eu", "us"], "required": True}}


@pytest.mark.parametrize(
    ("rules", "good", "bad"),
    [
        ({"type": "integer", "min": 0, "max": 9}, "0 9", "-1 10 1.0 07 1_0 ٣ True x"),
        ({"type": "number", "max": 0.1}, "0.1 -3 1.0e-9", "0.10000000000000000001 nan 1.0e99999"),
        ({"type": "number", "choices": [1, 2.5]}, "1.0 2.50", "2"),
        ({"type": "boolean"}, "true False", "yes 1"),
        (
            {"type": "date", "min": "2027-01-02"},
            "2027-01-02 20270103",
            "20270101 2027-02-30 2027-W09-1",
        ),
        ({"pattern": "a|(b+)+"}, "a bb", f"ab {'b' * 9999}c"),
    ],
)
def test_what_each_rule_takes(rules, good, bad):
    fault = Parameter(**rules).fault
    assert not any(map(fault, good.split()))
    assert all(map(fault, [*bad.split(), "", f"{good.split()[0]}\n"]))


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ({"type": "int"}, "The types are|Did you mean"),
        ({"min": 1}, "need the type"),
        ({"type": "integer", "min": 2, "max": 1}, "above max"),
        ({"type": "integer", "choices": ["x"]}, "not a whole number"),
        ({"choices": ["a"], "default": "b"}, "not one of its choices"),
        ({"pattern": "a)|(b"}, "cannot be used"),
        ({"pattern": "(?=a)"}, "look-around"),
        ({"defualt": 1}, "Did you mean 'default'"),
    ],
)
def test_rules_that_make_no_sense_are_refused(rules, cause):
    with pytest.raises(ValidationError, match=cause):
        Parameter(**rules)


def test_a_run_that_breaks_them_is_refused_and_one_that_keeps_them_runs(api):
    api.patch("", {"params": {"day": {"type": "date", "default": "${yyyy-MM-dd}"}, "plain": 1}})
    tasks = {"a": shell('echo ${limit} ${region} "[$note]" $day', params={"note": {}, "limit": 5})}
    api.apply("w", tasks, params=TYPED)

    for route in ("workflows/w/run", "workflows/w/test", "workflows/w/debug", "tasks/w.a/run"):
        refusal = api.post(route, {"params": {"limit": 0, "day": "soon"}}, expect=422)
        fields = {error["field"] for error in refusal["errors"]}
        assert fields == {"params.limit", "params.region", "params.day"}
    assert not api.items("runs")
    api.run("w", at="2027-01-01", params={"region": "us"})
    assert api.log("w.a") == "5 us [] 2027-01-01\n"
    assert api.get("")["params"]["plain"] == "1"
    before = len(api.events())
    api.post("apply", api.get("workflows/w/export"), submit=True)
    api.patch("", {"params": api.get("")["params"]})
    assert len(api.events()) == before


def test_a_value_in_a_definition_keeps_the_rules_above_it(api):
    def refusal(task, **settings):
        return api.apply("w", {"a": task}, expect=422, params=TYPED, **settings)["detail"]

    assert "below its min" in refusal(shell(params={"limit": 0}))
    inner = {"type": "composite", "tasks": {"b": shell(params={"region": "uk"})}}
    assert "not one of its choices" in refusal(inner)
    assert "a scheduled run would have no value" in refusal(shell(), schedule="@daily")
    api.apply("w", {"a": shell()}, params=TYPED)
    api.post("workflows/w/copy", {"name": "v", "params": {"limit": 0}}, expect=422)
    copy = api.post("workflows/w/copy", {"name": "v", "params": {"limit": 2}})
    assert copy["definition"]["params"]["limit"] == {"type": "integer", "default": "2", "min": "1"}


def test_a_backfill_and_a_payload_are_refused_too(api):
    api.put("triggers/starts", {"cycle": "day"})
    api.put("triggers/awaited", {"cycle": "day"})
    api.apply("w", {"a": shell()}, params=TYPED, listens="starts")
    schedule = {"cycle": "day", "at": "00:00"}
    api.apply("v", {"a": shell(listens="awaited")}, params=TYPED, schedule=schedule)

    days = {"workflow": "v", "from": "2026-01-01", "to": "2026-01-01"}
    assert "below" in api.post("backfills", days | {"params": {"limit": 0}}, expect=422)["detail"]
    for trigger, payload, cause in [
        ("starts", {}, "payload.region: It is required"),
        ("starts", {"region": "eu", "limit": 1.5}, "not a whole number"),
        ("awaited", {"region": "uk"}, "not one of its choices"),
    ]:
        sent = {"id": "1", "payload": payload}
        assert cause in api.post(f"triggers/{trigger}/send", sent, expect=422)["detail"]
    api.post("triggers/starts/send", {"id": "1", "payload": {"region": "eu", "limit": 3}})
    assert api.instance("w.a", "succeeded")


def test_an_output_or_a_key_that_breaks_them_fails_its_instance_before_its_code_runs(api):
    gives = shell('echo "n=many" >> "$FLOWLEDGER_OUTPUT"')
    number = {"n": {"type": "integer", "required": True}}
    tasks = {
        "a": gives,
        "b": shell(after="a", inputs={"n": "a.n"}, params=number),
        "c": shell(after="a", inputs={"n": "a.absent"}, params=number),
        "d": shell(for_each={"keys": [1, "x"], "as": "n"}, params=number),
    }
    api.apply("w", tasks)

    api.run("w")

    assert "not a whole number" in api.instance("w.b")["message"]
    assert "gave no output" in api.instance("w.c")["message"]
    keys = api.items("instances", parent=api.instance("w.d")["id"])
    assert {each["key"]: each["state"] for each in keys} == {"1": "succeeded", "x": "failed"}


def test_a_boolean_is_spelled_as_its_language_spells_it(api):
    flags = {name: {"type": "boolean", "default": True} for name in ("full", "dry")}
    code = "print(not ${full}, not ${dry})"
    tasks = {"py": {"type": "python", "code": code}, "sh": shell("echo $full $dry")}
    api.apply("w", tasks, params=flags)

    api.run("w", params={"dry": "False"})

    assert (api.log("w.py"), api.log("w.sh")) == ("False True\n", "true false\n")


def test_a_run_gives_what_only_a_subtask_requires(api):
    api.apply(
        "w", {"a": {"type": "composite", "tasks": {"b": {"type": "virtual", "params": TYPED}}}}
    )

    api.post("workflows/w/run", expect=422)
    assert api.run("w", params={"region": "eu"})["state"] == "succeeded"

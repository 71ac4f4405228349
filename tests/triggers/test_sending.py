import json

import pytest

from tests.support.cli import Cli
from tests.support.client import shell

DAILY = {"cycle": "day", "at": "02:00"}


@pytest.fixture
def api(api):
    api.put("triggers/orders", {"cycle": "day"})
    return api


def send(client, id="1", expect=200, **body):
    return client.post("triggers/orders/send", {"id": id, **body}, expect=expect)


def test_each_occurrence_starts_one_run_and_its_payload_stays_data(api):
    code = 'echo "${note}"; echo "$rows $tags $kept ${undeclared:-unset} $bizdate"'
    tasks = {"a": shell(code), "b": shell(after=["a"])}
    api.apply(
        "load", tasks, listens=["orders"], params={"note": "", "rows": 0, "tags": "", "kept": "k"}
    )
    payload = {
        "note": "it's $(echo run); ${rows}",
        "rows": 42,
        "tags": ["a", True],
        "kept": None,
        "undeclared": "set",
        "bizdate": "forged",
    }
    sender = api.new_user("sender")

    answer = send(sender, period="2027-03-05", payload=payload)

    [run] = answer["runs"]
    assert api.finished(run["id"])["counts"] == {"succeeded": 2}
    assert api.log("load.a") == f'{payload["note"]}\n42 ["a",true] k unset 20270304\n'
    instance = api.instance("load.b")
    assert (instance["kind"], api.get("workflows/load")["type"]) == ("triggered", "triggered")
    [behind] = api.get(f"instances/{instance['id']}/provenance")["triggers"]
    assert (behind["trigger"], behind["id"], behind["sent_by"]) == ("orders", "1", sender.name)
    assert send(sender, "2")["runs"] != answer["runs"]


def test_the_same_id_has_one_effect_and_other_content_is_refused(api):
    api.apply("load", {"a": shell()}, listens="orders")
    first = send(api, period="2027-03-05", payload={"a": 1, "b": 2})

    again = send(api, period="2027-03-05 13:00", payload={"b": 2, "a": 1})

    assert (again["changed"], again["runs"]) == (False, first["runs"])
    send(api, period="2027-03-05", payload={"a": True, "b": 2}, expect=409)
    send(api, period="2027-03-06", payload={"a": 1, "b": 2}, expect=409)
    assert len(api.items("runs")) == len(api.items("triggers/orders/occurrences")) == 1
    assert api.items("triggers/orders/occurrences", period="2027-03-06") == []


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"id": ""}, "1 to 255"),
        ({"id": 10**20 + 1}, "Quote it"),
        ({"period": "tomorrow"}, "not a date"),
        ({"payload": [1]}, "dictionary"),
        ({"payload": {"x": "y" * 70_000}}, "64 KiB"),
    ],
)
def test_bad_input_is_refused_with_its_cause(api, body, words):
    assert words in send(api, expect=422, **body)["detail"]


@pytest.mark.parametrize(
    "number",
    [2**64, -(2**63) - 1, 10**99, "0.12345678901234567891", "9007199254740993.0", "1e-400"],
)
def test_a_number_that_would_be_rounded_is_refused(api, number):
    api.apply("w", {"a": shell()})
    bodies = {
        "triggers/orders/send": f'{{"id": "1", "payload": {{"n": [1, {number}]}}}}',
        "workflows/w/run": f'{{"reason": "{"x" * 20_000}", "params": {{"n":\n{number}}}}}',
    }
    for path, body in bodies.items():
        detail = api.post(path, body.encode(), expect=422)["detail"]
        assert detail.startswith(str(number)[:60])
        assert "would be rounded" in detail


def test_a_number_that_fits_arrives_exactly_and_a_parameter_as_it_is_spelled(api):
    numbers = f'[{2**64 - 1}, {-(2**63)}, 1.50, 2E-7, "a:{2**64}"]'
    body = f'\ufeff{{"id": "1", "payload": {{"n": {numbers}}}}}'.encode()
    assert api.post("triggers/orders/send", body)["payload"] == {"n": json.loads(numbers)}
    assert not api.post("triggers/orders/send", body)["changed"]

    body = b'{"params": {"a": 1.10, "b": 0.00001, "c": 1e3}, "tags": [3.10], "cpu": 0.50}'
    assert api.put("tasks/t", body)["definition"] == {
        "params": {"a": "1.10", "b": "0.00001", "c": "1e3"},
        "tags": ["3.10"],
        "cpu": 0.5,
    }


def test_a_sender_can_only_send_and_only_in_their_project(api):
    sender, developer = api.new_user("sender"), api.new_user("developer")

    send(sender)
    send(developer, "2", expect=403)
    send(sender.within(api.new_project().project), expect=404)
    sender.put("triggers/orders", {"cycle": "hour"}, expect=403)
    for path in ("triggers/orders/occurrences", "set-aside"):
        sender.get(path, expect=403)
    sender.post("triggers/other/send", {"id": "1"}, expect=404)


def test_explain_prints_the_command_that_releases_a_listener(api):
    api.apply("sales", {"a": shell(listens="orders")}, schedule=DAILY)
    run = api.post("backfills", {"workflow": "sales", "from": "2024-06-01", "to": "2024-06-01"})
    waiting, cli = api.instance("sales.a", run=run["id"]), Cli(api)
    explanation = api.get(f"instances/{waiting['id']}/explain")
    assert waiting["waiting_for"] == "trigger"
    assert "waits for the trigger orders, for 2024-06-01" in explanation["summary"]

    said = cli(*explanation["command"].split()[1:], "--payload", "-", stdin='{"n": 1}', expect=0)

    assert f"Released sales.a: {waiting['id']}" in said.out
    assert api.finished(run["id"])["state"] == "succeeded"
    assert cli.json("trigger", "occurrences", "orders")["items"][0]["payload"] == {"n": 1}
    assert "not valid JSON" in cli("trigger", "send", "orders", "--payload", "{", expect=1).err


def test_a_submit_lists_what_is_wrong_with_its_triggers(api):
    def problems(name, tasks, **settings):
        return json.dumps(api.apply(name, tasks, expect=422, **settings), ensure_ascii=False)

    api.put("triggers/ticks", {"cycle": "minute"})
    wide = {"trigger": "ticks", "window": {"unit": "month", "from": -1, "to": -1}}
    both = problems("a", {"t": shell(listens=["nope", wide], emits="neither")}, schedule=DAILY)
    assert all(words in both for words in ("'nope'", "'neither'", "more than 5,000 periods"))
    assert "Only a task with a schedule" in problems("b", {"t": shell(listens="orders")})
    assert "Name a trigger" in problems("c", {"t": shell()}, type="triggered")
    assert "only its tasks" in problems("d", {"t": shell()}, schedule=DAILY, listens="orders")


def test_emits_to_listens_is_an_edge_of_the_graph_and_of_loops(api):
    api.put("triggers/done", {"cycle": "day"})
    api.apply("first", {"t": shell(emits="done")}, listens="orders")
    api.apply("second", {"t": shell(listens="done")}, schedule=DAILY)

    loop = api.apply(
        "second", {"t": shell(listens="done", emits="orders")}, schedule=DAILY, expect=422
    )

    assert "loop" in loop["detail"] and "first.t" in loop["detail"]
    api.apply("itself", {"t": shell(emits="orders")}, listens="orders", expect=422)
    previous = {"trigger": "done", "window": "previous"}
    api.apply("steps", {"t": shell(listens=previous, emits="done")}, schedule=DAILY)
    assert api.get("tasks/first.t/graph")["triggers"] == [
        {"trigger": "orders", "task": "first.t", "relation": "starts", "window": None},
        {"trigger": "done", "task": "first.t", "relation": "emits", "window": None},
    ]


def test_a_trigger_that_production_uses_stays_as_its_listeners_expect(api):
    api.apply("sales", {"a": shell(listens="orders")}, schedule=DAILY)

    assert "sales.a" in api.delete("triggers/orders", expect=409)["detail"]
    api.put("triggers/orders", {"cycle": "hour"}, expect=409)
    assert not api.put("triggers/orders", {"cycle": "day"})["changed"]
    api.patch("", {"mode": "standard"})
    pending = api.put("triggers/orders", {"cycle": "day", "ttl": "1h"})
    assert pending["ttl"] is None
    api.post(f"releases/{pending['release']}/approve", expect=403)
    api.new_user("operator").post(f"releases/{pending['release']}/approve")
    assert api.get("triggers/orders")["ttl"] == "1h"

import json

import pytest

from commands.triggers.intake import Incoming, Overtaken, take_in
from domain.triggers.messages import Flaw, read_message
from domain.triggers.occurrence import Place
from tests.support.cli import Cli
from tests.support.clock import eventually


def message(id, project="default", trigger="orders", **rest):
    return {"project": project, "trigger": trigger, "id": id, **rest}


def occurrences(client, count):
    def found():
        items = client.items("triggers/orders/occurrences")
        return len(items) >= count and items[::-1]

    return eventually(found)


def test_bad_messages_are_set_aside_with_their_reasons_and_block_nothing(cluster, start_with_kafka):
    admin = start_with_kafka().admin
    admin.put("triggers/orders", {"cycle": "day"})
    operator = admin.new_user("operator")
    bad = [
        (b"\xff\x00{", "malformed", "not valid JSON", None),
        (None, "malformed", "not valid JSON", None),
        (b"[]", "malformed", "JSON object", None),
        (b" " * 300_000, "oversized", "300,000 bytes", None),
        (message("a", project="nowhere"), "unknown", "no project 'nowhere'", None),
        (message("a", trigger="oders"), "unknown", "no trigger 'oders'", "default"),
        (message("a", paylod={}), "malformed", "Did you mean 'payload'", "default"),
        (message("a", period="01/02/2027"), "malformed", "ambiguous", "default"),
        (message("a", payload={"x": "\0"}), "malformed", "NUL", "default"),
        (message("a\0"), "malformed", "NUL", "default"),
        (message("first", payload={"rows": 2}), "conflict", "another payload", "default"),
    ]
    as_cloud_event = {"specversion": "1.0", "id": "third", "data": message("second")}
    without_id = {"project": "default", "trigger": "orders"}

    cluster.send(message("first", payload={"rows": 1}), *(case[0] for case in bad), as_cloud_event)
    cluster.send(as_cloud_event | {"data": without_id})
    cluster.send(without_id, headers={"ce_id": "fourth"})

    taken = occurrences(admin, 4)
    assert [each["id"] for each in taken] == ["first", "second", "third", "fourth"]
    assert taken[1]["kafka"] == {"topic": "flowledger.triggers", "partition": 0, "offset": 12}
    aside = admin.items("/set-aside")[::-1]
    assert [each["offset"] for each in aside] == list(range(1, len(bad) + 1))
    for found, (_, fault, words, project) in zip(aside, bad, strict=True):
        assert (found["fault"], found["project"]) == (fault, project)
        assert words in found["reason"]
    for path in ("set-aside", "/set-aside"):
        assert operator.items(path)[::-1] == [each for each in aside if each["project"]]
    assert "no trigger 'oders'" in Cli(operator)("trigger", "set-aside").out


def test_cloud_events_are_told_apart_by_source_and_id(cluster, start_with_kafka):
    admin = start_with_kafka().admin
    admin.put("triggers/orders", {"cycle": "day"})
    data = {"project": "default", "trigger": "orders"}

    def event(source, id, **more):
        return {"specversion": "1.0", "source": source, "id": id, "data": data | more}

    admin.post("triggers/orders/send", {"id": "stored"})
    cluster.send(event("/eu", "1"), event("/us", "1"), event("/eu", "1"), event("/us", "1"))
    cluster.send(data, headers={"ce_id": "1", "ce_source": "/us"})
    cluster.send(data, headers={"ce_id": "1", "ce_source": "/asia"})
    cluster.send(event("/eu", "stored"), message("1"))
    own_id = {"data": message("own")}
    cluster.send(event("/eu", "2") | own_id, event("/us", "3") | own_id, message("end"))

    assert [(each["source"], each["id"]) for each in occurrences(admin, 6)] == [
        (None, "stored"),
        ("/eu", "1"),
        ("/us", "1"),
        ("/asia", "1"),
        (None, "own"),
        (None, "end"),
    ]
    assert admin.items("/set-aside") == []


def test_a_project_with_its_own_topics_is_on_no_other(cluster, start_with_kafka):
    admin = start_with_kafka().admin
    own = admin.new_project()
    for topic in ("flowledger.own.in", "flowledger.own.out"):
        cluster.create(topic)
    topics = {"triggers": "flowledger.own.in", "events": "flowledger.own.out"}
    own.new_user("admin").put("topics", topics, expect=403)
    own.put("topics", topics | {"events": "flowledger.events"}, expect=422)
    since = own.put("topics", topics)["position"]
    admin.put("topics", topics, expect=409)
    for client in (admin, own):
        client.put("triggers/orders", {"cycle": "day"})

    cluster.send(message("forged", own.project, payload={"x": "private"}), message("shared"))
    cluster.send(
        message("forged"),
        message("x", "nowhere"),
        message("own", own.project),
        topic=topics["triggers"],
    )

    assert [each["id"] for each in occurrences(own, 1)] == ["own"]
    assert [each["id"] for each in occurrences(admin, 1)] == ["shared"]
    aside = sorted((each["project"] or "", each["fault"]) for each in admin.items("/set-aside"))
    assert aside == [("", "foreign"), (own.project, "foreign"), (own.project, "foreign")]
    later = admin.items("/events", after=since - 1)
    for topic, is_own in ((topics["events"], True), ("flowledger.events", False)):
        expected = {e["id"] for e in later if (e.get("project") == own.project) == is_own}
        found = cluster.read(topic, lambda ms, ids=expected: ids <= {_event(m)["id"] for m in ms})
        assert {e["id"] for e in map(_event, found) if int(e["position"]) >= since} == expected
        assert not any(b"private" in each.value() for each in found)
    assert Cli(own).json("kafka", "topics", "reset")["own"] is False


def _event(record):
    return json.loads(record.value())


def test_a_misspelt_option_is_named(start_with_kafka):
    admin = start_with_kafka(kafka_options={"sasl_mechanisms": "PLAIN"}).admin

    trouble = eventually(lambda: admin.get("/kafka")["relay"]["trouble"])

    assert "Did you mean 'sasl_mechanism'?" in trouble


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_message_is_read_as_it_was_typed(encoding):
    text = '{"project": "销售", "trigger": "t", "id": 7, "period": 20270104, "payload": null}\r\n'

    read = read_message(text.encode(encoding))

    assert (read.project, read.id, read.period, read.payload) == ("销售", "7", "20270104", None)


@pytest.mark.parametrize("number", [2**64, "0.12345678901234567891", "1e-" + "9" * 30])
def test_a_message_with_a_number_that_would_be_rounded_is_its_projects_flaw(number):
    data = f'{{"project": "p", "trigger": "t", "id": "1", "payload": {{"n": {number}}}}}'

    for value in (data, f'{{"specversion": "1.0", "data": {data}}}'):
        fault, problem, project = read_message(value.encode())
        assert (fault, project) == ("malformed", "p")
        assert problem.startswith(f"{number} would be rounded")


def test_a_float_that_c_printed_is_not_taken_for_a_rounded_one():
    value = b'{"project": "p", "trigger": "t", "id": "1", "payload": {"n": 0.10000000000000001}}'

    assert read_message(value).payload == {"n": 0.1}


def test_a_deep_payload_is_refused():
    payload = '{"a":' * 500 + "1" + "}" * 500
    value = f'{{"project": "p", "trigger": "t", "id": "1", "payload": {payload}}}'

    assert read_message(value.encode()) == Flaw(
        "malformed", "payload: A payload is nested at most 32 deep.", "p"
    )


def test_of_two_servers_that_read_the_same_messages_one_is_overtaken(world):
    place = Place(topic="flowledger.triggers", partition=0, offset=0)
    messages, since = [Incoming(place, b"{", read_message(b"{"), "f")], {(place.topic, 0): None}
    ids = {place.topic: "t"}
    assert world.do(take_in, messages, since, ids) == {(place.topic, 0): (1, "t", "f")}

    with pytest.raises(Overtaken):
        world.do(take_in, messages, since, ids)

    assert len(world.sql("SELECT * FROM set_aside")) == 1

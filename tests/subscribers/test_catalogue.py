from jsonschema import Draft202012Validator

from domain.kernel.events import EVENT_TYPES
from tests.support.client import shell


def test_real_events_match_their_published_schemas(api):
    api.put("triggers/done", {"cycle": "hour", "ttl": "90m", "reason": "why not"})
    window = {"unit": "day", "from": -1, "to": -1}
    tasks = {
        "a": shell('echo n=1 >> "$FLOWLEDGER_OUTPUT"', emits="done", timeout="1m", params="x=1"),
        "b": shell("false", after=["a", {"task": "a", "window": window}], memory="1GiB"),
    }
    api.apply("w", tasks, schedule={"cycle": "week", "days": ["mon"], "at": "02:00"})
    api.run("w")
    api.post("tasks/w.a/freeze", {"reason": "vendor outage"})
    paths = {each["type"]: each["dataschema"] for each in api.items("/events/types")}
    document = api.http.get("/asyncapi.json").json()

    assert paths.keys() == EVENT_TYPES.keys() == document["channels"]["events"]["messages"].keys()
    for event in api.events():
        own = api.get(paths[event["type"]].removeprefix("/api/v1"))
        in_document = document | document["components"]["messages"][event["type"]]["payload"]
        for validator in map(Draft202012Validator, (own, in_document)):
            validator.validate(event)
            assert not validator.is_valid(event | {"data": event["data"] | {"reason": 1}})
    assert "Did you mean" in api.get("/events/types/task.frozn", expect=404)["detail"]

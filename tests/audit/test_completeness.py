"""What the reports must hold, and what a member of one project must not find in them."""

import json
from base64 import b64decode

from tests.support.cli import invoke
from tests.support.client import shell


def test_the_log_shows_an_edited_description_before_and_after(api):
    api.apply("w", {"a": shell()})

    for thing in ("tasks/w.a", "workflows/w"):
        for text in ("First", "Second"):
            api.patch(f"{thing}/versions/v1", {"description": text})
        edit = api.items(f"{thing}/history")[-1]

        assert edit["before"] == {"v1.description": "First"}
        assert edit["after"] == {"v1.description": "Second"}


def test_a_trigger_is_part_of_production(api):
    first = api.put("triggers/orders", {"cycle": "day"})["position"]
    api.put("triggers/orders", {"cycle": "day", "description": "Changes no behaviour."})
    api.put("triggers/orders", {"cycle": "day", "consumption": "single"})

    _, change = api.items("changes")
    [difference] = api.items("difference", **{"from": first})
    [then] = api.items("production", kind="trigger", as_of=first)

    expected = {"consumption": {"before": "broadcast", "after": "single"}}
    assert change["properties"] == difference["properties"] == expected
    assert then["values"] == {"name": "orders", "cycle": "day", "consumption": "broadcast"}


def test_evidence_and_provenance_hide_the_attempts_of_another_project(api, tmp_path):
    theirs, ben = api.new_project(), api.new_user("auditor")
    day, dates = (dict.fromkeys(ends, "2020-01-01") for ends in (("start", "end"), ("from", "to")))
    virtual = {"type": "virtual"}
    theirs.apply("merger", {"a": virtual}, schedule={"cycle": "hour", "every": 12, **day})
    after = {"after": [f"{theirs.project}:merger.a"]}
    api.apply("w", {"b": virtual | after}, schedule={"cycle": "day", **day})
    theirs.finished(theirs.post("backfills", {"workflow": "merger", **dates})["id"])
    api.finished(api.post("backfills", {"workflow": "w", **dates})["id"])
    path = f"instances/{api.instance('w.b')['id']}"

    hidden = [each["instance"] for each in api.get(f"{path}/provenance")["upstream"]]
    [shown] = ben.get(f"{path}/provenance")["upstream"]

    assert len(set(hidden)) == 2
    assert (shown["task"], shown["instance"]) == ("a task in another project", None)
    for route in ("evidence", f"{path}/evidence"):
        pack = ben.send("GET", route).content
        files = [b64decode(json.loads(line).get("base64", "")) for line in pack.splitlines()]
        assert not any(id.encode() in text for id in hidden for text in (pack, *files))
        (tmp_path / "pack").write_bytes(pack)
        assert invoke("audit", "verify", tmp_path / "pack").code == 0

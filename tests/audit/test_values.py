"""What can never be erased, the proved bytes, holds no value and no plain hash of one."""

import json
import re
from hashlib import sha256

from tests.support.alerts import alerts
from tests.support.client import shell

CANARY = "canary@example.org"


def test_no_value_and_no_hash_of_one_is_in_the_proved_bytes(api):
    why = {"reason": CANARY}
    api.patch("", {"description": CANARY, "params": {"team": CANARY}, **why})
    api.put("resources/list.txt", f"{CANARY}\n".encode(), description=CANARY)
    api.put("triggers/ready", {"cycle": "day", "description": CANARY})
    api.post("triggers/ready/send", {"id": CANARY, "payload": {CANARY: CANARY}})
    says = f'echo {CANARY}; echo "to={CANARY}" >> "$FLOWLEDGER_OUTPUT"'
    subtasks = {"one": shell('echo "$key"'), "two": shell("false", after=["one"])}
    tasks = {
        "a": shell(
            says, resources=["list.txt"], params={"p": "x", "attempt": "1"}, description=CANARY
        ),
        "b": {"type": "composite", "tasks": subtasks, "for_each": {"param": "to"}}
        | {"after": ["a"], "inputs": {"to": "a.to"}},
        "c": shell(after=["b"]),
    }
    api.apply("w", tasks, description=CANARY, params={"shared": CANARY})
    assert api.run("w", params={"p": CANARY, "attempt": CANARY}, **why)["state"] == "failed"
    api.post("tasks/w.c/freeze", why)
    alerts(api)

    lines = api.send("GET", "/ledger/events").text.splitlines()
    ours = "\n".join(line for line in lines if json.loads(line).get("project") == api.project)

    assert f"w.b[{CANARY}]/two" in {event["data"].get("task") for event in api.events()}
    assert '"task":"w.b[]/two"' in ours
    assert CANARY not in ours
    unsalted = set(re.findall(r'"([0-9a-f]{32,64})"', ours))
    assert unsalted <= {sha256().hexdigest()}

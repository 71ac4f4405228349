"""A marker goes into every kind of value. After its erasure it is nowhere, and all proofs hold."""

import json
from hashlib import sha256

import psycopg
import pytest

from tests.support.cli import Cli, invoke
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.projections import projected_rows
from tests.support.traces import files_holding, tables_holding

CANARY = "canary@example.org"
LONG_KEY = f"{'k' * 50}{CANARY}"  # a child's name holds only the beginning
CODE = f"echo {CANARY}; false"
FILE = f"name\n{CANARY}\n"
OCCURRENCES = "triggers/arrived/occurrences"
PASS_ON = 'echo "$who"; echo "to=<$who>" >> $FLOWLEDGER_OUTPUT'


def plant(api):
    once = ({"Idempotency-Key": key} for key in ("a", "b", CANARY))
    why = {"reason": f"for {CANARY}"}
    api.patch("", {"description": CANARY, "params": {"owner": CANARY}}, headers=next(once))
    api.patch("", {"params": {}})
    api.put("triggers/arrived", {"cycle": "day", "description": CANARY})
    api.post("/users/admin/tokens", {"description": CANARY})  # which is in no project
    api.put("resources/people.csv", FILE.encode())
    api.put("alert-rules/all", {"when": "any_failure", "users": ["admin"]})

    api.apply("old", {"a": shell(CODE, resources="people.csv", description=CANARY)})
    api.run("old")
    api.finished(api.post("tasks/old.a/debug")["id"])
    api.put("resources/people.csv", b"name\n")
    api.apply("old", {"a": shell(resources="people.csv")})
    for _ in range(16):  # as far as a snapshot
        api.post("tasks/old.a/freeze", why)
        api.post("tasks/old.a/unfreeze")
    api.post("tasks/old.a/freeze", why)

    tasks = {
        "give": shell(PASS_ON.replace("$who", "${who}"), params={"who": ""}),
        "take": shell("echo ${to}", inputs={"to": "give.to"}, after="give"),
        "not": shell(inputs={"to": "give.to"}, after="give", when="to == 'x'"),
        "each": shell("false", params={"keys": "a"}, for_each={"param": "keys"}),
    }
    api.apply("w", tasks)
    given = {"params": {"who": CANARY, "keys": json.dumps(["plain", CANARY, LONG_KEY])}, **why}
    api.finished(api.post("workflows/w/run", given, headers=next(once))["id"])
    api.post(f"instances/{api.instance('old.a', kind='manual')['id']}/succeed", why)

    api.apply("heard", {"a": shell("echo ${who}", params={"who": ""})}, listens="arrived")
    sending = {"id": CANARY, "payload": {"who": CANARY, CANARY: [1]}}
    api.finished(api.post("triggers/arrived/send", sending, headers=next(once))["runs"][0]["id"])
    eventually(lambda: len(api.items("alerts")) >= 2)


@pytest.mark.parametrize("archived", [False, True], ids=["recent", "archived"])
def test_what_is_erased_is_nowhere_and_every_proof_holds(
    admin, database_url, tmp_path, caplog, archived
):
    api, cli, out = admin, Cli(admin), tmp_path / "out"
    plant(api)
    hashed = (CANARY, CODE, FILE, f"{CANARY}\n", f"<{CANARY}>\n", LONG_KEY)
    traces = ["canary@", *(sha256(text.encode()).hexdigest() for text in hashed)]
    out.mkdir()
    (out / "early").write_text(api.get("/ledger/checkpoint"))
    with psycopg.connect(database_url) as connection:
        connection.execute("ANALYZE flowledger.log_chunks")  # archiving leaves it empty
    if archived:
        cli("archive", "--older-than", "0s")
    expected = {"operations", "receipts", "attachments", "alerts", "snapshots"}
    expected.add("packed_logs" if archived else "log_chunks")
    expected |= {f"{'packed_' * archived}{table}" for table in ("occurrences", "index_entries")}
    assert tables_holding(database_url, *traces) >= expected

    request = {"containing": CANARY.title(), "reason": f"{CANARY} asked"}
    answer = api.post("erasures", request, headers={"Idempotency-Key": "erase"})

    assert (answer["state"], answer["not_erased"]) == ("completed", [])
    assert answer["reason"] == "[the text] asked"
    assert tables_holding(database_url, *traces) == set()
    assert "canary@" not in json.dumps(api.events()) + caplog.text
    assert api.post("erasures", request)["found"] == []

    cli("audit", "verify")
    cli("audit", "export", out / "export")
    assert invoke("audit", "verify", out / "export", "--against", out / "early").code == 0
    folder = ["--data-dir", tmp_path / "data"]
    backup = invoke("backup", out / "backup.zip", *folder, FLOWLEDGER_DATABASE_URL=database_url)
    assert backup.code == 0, backup
    assert files_holding(tmp_path, *traces) == set()

    def views():
        lists = ("instances", "runs", "history", "alerts", "tasks", "changes", OCCURRENCES)
        return [api.items(name) for name in lists], archived or projected_rows(database_url)

    [occurrence] = api.items(OCCURRENCES)
    [sent] = api.items("history", subject=occurrence["occurrence"])
    assert sent["after"]["id"] == occurrence["id"]
    before = views()
    api.post("/ledger/rebuild")
    assert views() == before
    assert api.run("w", params={"who": "another"})["state"] == "failed"  # as `each` always does
    assert api.log("w.take") == "<another>\n"

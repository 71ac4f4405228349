"""Keeps what a release stores, and what it answers, for every later release to be tested on.

Run it once for each new storage format, in a checkout of that release:

    PYTHONPATH=. uv run python PATH/TO/tests/formats/record.py 1
"""

import json
import re
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.support.cli import Cli, invoke
from tests.support.client import shell
from tests.support.clock import FakeClock, eventually
from tests.support.servers import ServerThread

# These describe the program or the process, and not what is stored.
NOT_DATA = r"/events/(stream|types)|\.json$|/(healthz|readyz|metrics|kafka|workers)$"


def develop(api):
    api.put("secrets/KEY", {"value": "hunter2-hunter2"})
    api.put("sources/db", {"url": "sqlite://"})
    api.put("resources/code.py", b"def shout(text): return text.upper()")
    api.put("scripts/hello.sh", {"type": "shell", "code": "echo hello"})
    api.put("functions/shout", {"resource": "code.py", "symbol": "shout"})
    api.put("calendars/work", {"skip": ["2027-01-01", "2027-10-01..2027-10-07"]})
    api.put("triggers/landed", {"cycle": "day", "ttl": "30d"})
    api.put("views/mine", {"list": "tasks", "q": "sales"})
    api.put("resource-groups/gpu", {"slots": 2})
    extract = 'test "$KEY" = hunter2-hunter2 && echo "rows=3" >> "$FLOWLEDGER_OUTPUT"'
    window = {"unit": "day", "from": 0, "to": 0}
    tasks = {
        "extract": shell(extract, secrets=["KEY"], timeout="1h", memory="1GiB", tags=["raw"]),
        "load": shell(
            'echo "${rows} on ${day}"', after=["extract"], inputs={"rows": "extract.rows"}
        ),
        "each": shell("echo $key", for_each=["eu", "us"], resource_group="gpu"),
        "steps": {"type": "composite", "tasks": {"one": shell(), "two": shell(after=["one"])}},
        "query": {"type": "sql", "source": "db", "code": "select 1 as n", "emits": ["landed"]},
        "stored": {"type": "shell", "script": "hello.sh", "listens": ["landed"]},
        "broken": shell("exit 3", retries=1, after=[{"task": "load", "window": window}]),
        "report": {"type": "python", "code": "print('月報')", "after": ["broken"]},
    }
    schedule = {"cycle": "day", "at": "02:00", "calendar": "work"}
    api.apply("sales", tasks, schedule=schedule, params={"day": "${yyyy-MM-dd}"})
    api.put("alert-rules/late", {"when": "not_finished", "by": "06:00", "workflows": ["sales"]})
    api.put("baselines/morning", {"tasks": ["sales.load"], "by": "07:00"})
    api.put(
        "/alert-channels/chat",
        {"url": "json://127.0.0.1:1/", "only_when_named": True, "projects": ["default"]},
    )
    api.post(
        "/webhooks", {"name": "hook", "url": "http://127.0.0.1:1/", "type": "workflow.deleted"}
    )
    developer = api.new_user("developer", "operator", name="dev")
    for number in range(34):  # enough for a snapshot
        developer.save("sales.report", shell(f"echo {number}", after=["broken"]))
    developer.post("tasks/sales.report/lock")
    api.put("tasks/gone", shell())
    api.post("tasks/gone/move", {"to": "renamed"})
    api.delete("tasks/renamed")


def operate(api, clock):
    clock.set("2027-01-04T02:00:00Z")
    api.instance("sales.broken", "failed")
    eventually(lambda: not api.items("instances", state="running") and api.items("alerts"))
    api.instance("sales.stored", "succeeded")
    api.post("triggers/landed/send", {"id": "x", "period": "2027-01-03", "payload": {"n": 1}})
    api.post("tasks/sales.each/freeze", {"reason": "An outage"})
    strict = api.within(api.post("/projects", {"name": "strict", "mode": "standard"})["name"])
    author = strict.new_user("developer", name="author")
    author.apply("books", {"close": shell()})
    strict.post(f"releases/{author.post('releases', {'workflow': 'books'})['id']}/approve")
    author.apply("books", {"close": shell("echo pending")})
    author.post("releases", {"workflow": "books"})
    api.post("/scheduling/pause")


def requests(api):
    """Every query, for each thing that a list names."""
    for path, methods in api.http.get("/openapi.json").json()["paths"].items():
        if "get" in methods and not re.search(NOT_DATA, path):
            yield from filled(api, path.removeprefix("/api/v1"))


def filled(api, path):
    if not (found := re.search(r"/\{\w+\}", path)):
        needs = {"difference": "from=20", "inclusion": "position=20", "consistency": "from=20"}
        query = needs.get(path.rpartition("/")[2])
        yield from [f"{path}?{query}"] if query else [path, f"{path}?as_of=60"]
        return
    if found[0] == "/{digest}":  # no list names those
        return
    parent, rest = path[: found.start()], path[found.end() :]
    key = {"/{id}": "id", "/{version}": "version"}.get(found[0], "name")
    for item in api.items(parent):
        yield from filled(api, f"{parent}/{item.get('address', item[key])}{rest}")


def answers(api):
    seen = set()  # a query that has no use for `as_of` answers the same with it
    for request in requests(api):
        response = api.send("GET", request)
        if response.is_success and (key := (request.partition("?")[0], response.text)) not in seen:
            seen.add(key)
            yield request, answer_in(response)


def answer_in(response):
    return response.json() if response.headers["content-type"].endswith("/json") else response.text


def record(folder):
    clock = FakeClock("2027-01-04T00:00:30Z")
    with ServerThread(clock, data_dir=folder / "data") as server:
        api, cli = server.admin, Cli(server.admin)
        develop(api)
        operate(api, clock)
        (folder / "key").write_text(cli("audit", "key").out)
        (folder / "checkpoint").write_text(cli("audit", "checkpoint").out)
        cli("audit", "export", folder / "export")
        cli("audit", "evidence", folder / "pack")
        assert invoke("backup", folder / "backup.zip", "--data-dir", folder / "data").code == 0
        events = api.get("/ledger/events")
        (folder / "answers.json").write_text(json.dumps(dict(answers(api))))
        assert api.get("/ledger/events") == events


def portable(member):
    """Without what tells of the machine that made it."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.name.endswith((".log", "postmaster.opts")) else member


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
        with tarfile.open(Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"), "x:xz") as archive:
            archive.add(scratch, ".", filter=portable)

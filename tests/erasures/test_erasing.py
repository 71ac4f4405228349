import json
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from infra.erasure import erasing
from infra.ledger.rebuild import SHADOW_SCHEMA
from infra.ledger.schema import REBUILD_LOCK
from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.gates import Gate
from tests.support.traces import tables_holding

ANN = "ann@example.org"
GREET = {"a": shell('echo ${who}; echo "to=${who}" >> $FLOWLEDGER_OUTPUT', params={"who": "all"})}


def erase(api, expect=200, **what):
    return api.post("erasures", {"reason": "asked to", **what}, expect=expect)


def greeted(api, who=ANN):
    api.apply("w", GREET)
    return api.run("w", params={"who": who})


def is_in_the_feed(api, text=ANN):
    return text in json.dumps(api.events(), ensure_ascii=False)


def rerun(api, task, **body):
    id = api.instance(task)["id"]
    api.post(f"instances/{id}/rerun", body)
    return eventually(lambda: (view := api.get(f"instances/{id}"))["ended_at"] and view)


def test_views_say_who_erased_and_why(api):
    run = greeted(api)
    id = erase(api, containing=ANN)["id"]

    shown = api.get(f"runs/{run['id']}")
    assert shown["params"] == {"who": f"[erased by {id}]"}
    assert shown["erasures"][id].items() >= {"by": "admin", "reason": "asked to"}.items()
    assert api.log("w.a") == f"[This log was erased by admin, in {id}: asked to]\n"
    assert [each["id"] for each in api.items("erasures")] == [id]
    [order] = api.events(type="erasure.ordered")
    assert {each["subject"] for each in order["data"]["events"]} == {
        run["id"],
        api.instance("w.a")["id"],
    }


def test_a_dry_run_lists_and_changes_nothing(api):
    greeted(api)
    before = api.events()
    in_query = api.post("erasures", {"containing": ANN, "reason": "r"}, dry_run=True)

    for answer in (in_query, erase(api, containing=ANN, dry_run=True)):
        assert [each["fields"] for each in answer["found"]] == [
            ["params.who"],
            ["params.who"],
            ["log", "outputs.to", "log_hash"],
        ]
        assert (answer["id"], answer["changed"]) == (None, False)
        assert ANN not in json.dumps(answer)
    assert api.events() == before


@pytest.mark.parametrize(
    ("what", "status", "words"),
    [
        ({}, 422, "Give either"),
        ({"containing": ANN, "runs": ["run_x"]}, 422, "Give either"),
        ({"containing": " a "}, 422, "3 characters"),
        ({"containing": ANN, "reason": " "}, 422, "reason"),
        ({"instances": "instance_0"}, 404, "no instance"),
        ({"occurrences": "t/1"}, 404, "never sent"),
        ({"versions": "w.a"}, 422, "with its version"),
        ({"versions": "w.a@v9"}, 404, "v9"),
    ],
)
def test_an_unclear_request_is_refused(api, what, status, words):
    assert words in erase(api, status, **what)["detail"]


def test_another_project_keeps_its_own_even_of_the_same_file(api):
    other = api.new_project()
    for each in (api, other):
        each.put("resources/people.csv", f"{ANN}\n".encode("utf-16"))
    run = greeted(other)

    assert erase(api, containing=ANN)["found"][0]["subject"].endswith(":people.csv")

    assert "erased" in api.get("resources/people.csv/content", expect=409)["detail"]
    assert other.send("GET", "resources/people.csv/content").content.decode("utf-16") == f"{ANN}\n"
    assert other.log("w.a") == f"{ANN}\n"
    erase(api, 404, runs=run["id"])


def test_a_name_stays_and_is_listed(api):
    api.apply("zoe", {"a": shell()})
    api.run("zoe", reason="for zoe")

    answer = erase(api, containing="zoe")

    assert {field for each in answer["found"] for field in each["fields"]} == {"reason"}
    assert {each["cause"] for each in answer["not_erased"]} == {"name"}
    assert api.run("zoe")["state"] == "succeeded"


def test_what_is_live_is_refused_until_it_is_replaced(api):
    def publish(place, text=ANN):
        own = {name: text if name == place else "x" for name in ("code", "param", "workflow")}
        api.put("resources/f.txt", (text if place == "resource" else "x").encode())
        typed = {"type": "string", "default": text if place == "typed" else "x"}
        api.patch("", {"params": {"p": text if place == "project" else "x", "t": typed}})
        task = shell(f"echo {own['code']}", params={"q": own["param"]}, resources="f.txt")
        api.apply("w", {"a": task}, params={"r": own["workflow"]})

    for place in ("code", "param", "workflow", "resource", "project", "typed"):
        publish(place)
        assert "This is live in" in erase(api, 409, containing=ANN)["detail"], place
    publish(None)

    assert erase(api, containing=ANN)["state"] == "completed"
    assert not is_in_the_feed(api)
    assert api.run("w")["state"] == "succeeded"


def test_erased_code_never_runs_or_goes_live_again(api):
    api.apply("w", {"a": shell(f"echo {ANN}", params={"kept": "1"})})
    api.run("w")
    erase(api, 409, versions="w.a@v1")
    api.apply("w", {"a": shell("true", params={"kept": "1"})})

    erase(api, versions="w.a@v1")

    old = api.get("tasks/w.a/versions/s1")["definition"]
    assert (old["code"][:10], old["params"]) == ("[erased by", {"kept": "1"})
    assert "The code of v1 was erased" in rerun(api, "w.a", version="original")["message"]
    api.post("tasks/w.a/rollback", {"version": "v1"})
    assert "was erased" in api.post("tasks/w.a/submit", expect=422)["detail"]


def test_a_named_instance_takes_the_copies_of_its_outputs_with_it(api):
    give = shell("printf 'to=%s@example.org' ann >> $FLOWLEDGER_OUTPUT")
    take = shell("echo ${to}", inputs={"to": "a.to"}, params={"to": "", "own": "x"}, after="a")
    api.apply("w", {"a": give, "b": take})
    api.run("w")

    erase(api, instances=[api.instance("w.a")["id"]])

    assert not is_in_the_feed(api)
    assert "erased" in api.log("w.b")
    [attempt] = api.get(f"instances/{api.instance('w.b')['id']}/timeline")["attempts"]
    assert attempt["params"]["own"] == "x"
    assert "The value of to was erased" in rerun(api, "w.b")["message"]
    rerun(api, "w.a")
    assert rerun(api, "w.b")["state"] == "succeeded"


def test_a_named_run_leaves_the_others(api):
    greeted(api, "bob")
    erase(api, runs=greeted(api)["id"])

    assert (is_in_the_feed(api), is_in_the_feed(api, "bob")) == (False, True)
    assert "The value of who was erased" in rerun(api, "w.a")["message"]


def test_no_default_stands_in_for_an_erased_payload(api):
    api.put("triggers/t", {"cycle": "day"})
    api.apply("w", GREET, listens="t")
    sending = {"id": "order/7", "payload": {"who": ANN}}
    api.finished(api.post("triggers/t/send", sending)["runs"][0]["id"])

    erase(api, occurrences="t/order/7")

    assert not is_in_the_feed(api) and not is_in_the_feed(api, "order/7")
    assert "payload was erased" in rerun(api, "w.a")["message"]


def test_a_repeated_request_does_not_bring_the_value_back(api):
    api.apply("w", GREET)
    request = ("workflows/w/run", {"params": {"who": ANN}})
    run = api.finished(api.post(*request, headers={"Idempotency-Key": api.project})["id"])
    erase(api, runs=run["id"])

    again = api.post(*request, headers={"Idempotency-Key": api.project})

    assert again["id"] == run["id"] and ANN not in json.dumps(again)
    assert len(api.items("runs")) == 1


def test_a_key_is_not_answered_for_another_request_after_an_erasure(api):
    def send(client, key, path, body, method="POST", **options):
        headers = {"Idempotency-Key": f"{api.project} {key}"}
        return client.call(method, path, body, headers=headers, **options)

    other, run = api.new_project(), "workflows/w/run"
    api.apply("w", GREET)
    send(other, "elsewhere", "", {"description": "one"}, "PATCH")
    send(api, "beside", "", {"description": "one"}, "PATCH")
    for who in ("bob", ANN):
        api.finished(send(api, who[:3], run, {"params": {"who": who}})["id"])
    asked = {"containing": ANN, "reason": "r"}
    id = send(api, "erase", "erasures", asked)["id"]

    send(other, "elsewhere", "", {"description": "two"}, "PATCH", expect=422)
    send(api, "bob", run, {"params": {"who": "cy"}}, expect=422)
    send(api, "ann", "tasks/w.a/lock", None, expect=422)
    send(api, "erase", "erasures", asked | {"containing": "bob"}, expect=422)
    assert send(api, "erase", "erasures", asked)["id"] == id
    again = send(api, "beside", "", {"description": "two"}, "PATCH")
    assert "could not be compared" in again["notes"][-1]


def test_an_input_goes_from_a_condition_and_from_a_long_list_of_upstreams(api, monkeypatch):
    monkeypatch.setattr("commands.instances.assignments.MOST_UPSTREAMS_IN_AN_EVENT", 0)
    give = shell("printf 'to=%s@example.org' ann >> $FLOWLEDGER_OUTPUT")
    take = shell("echo ${to}", inputs={"to": "a.to"}, after="a")
    unselected, undecided = (take | {"when": when} for when in ("to == 'x'", "to > 0"))
    api.apply("w", {"a": give, "b": take, "c": unselected, "d": undecided})
    api.run("w")
    assert api.events(type="instance.not_selected")[0]["data"]["params"] == {"to": ANN}

    erase(api, instances=[api.instance("w.a")["id"]])

    assert not is_in_the_feed(api)
    assert "erased" in api.log("w.b")
    assert "was erased" in rerun(api, "w.c")["message"]


def test_the_last_report_of_a_continuous_task_is_searched(api):
    code = """printf '{"phase": "%s@example.org"}' cy > "$FLOWLEDGER_PROGRESS"; sleep 600"""
    api.apply("m", {"t": shell(code)}, type="continuous")
    path = f"instances/{api.instance('m.t', kind='continuous')['id']}"
    eventually(lambda: "cy@" in json.dumps(api.get(path)))
    assert "running" in erase(api, 409, containing="cy@example.org")["detail"]
    api.delete("workflows/m")
    api.instance("m.t", "killed")

    answer = erase(api, containing="cy@example.org")

    assert (answer["state"], answer["found"][0]["fields"]) == ("completed", ["progress"])
    assert "cy@" not in json.dumps(api.get(path))


@pytest.mark.parametrize("named", ["a", "call"])
def test_a_value_goes_from_the_run_that_it_was_handed_to(api, named):
    api.apply("w", GREET)
    give = shell("printf 'to=%s@example.org' ann >> $FLOWLEDGER_OUTPUT")
    call = {"type": "workflow", "run": "w", "with": {"who": "${to}"}, "inputs": {"to": "a.to"}}
    api.apply("outer", {"a": give, "call": call | {"after": "a"}})
    assert api.run("outer")["state"] == "succeeded"

    erase(api, instances=api.instance(f"outer.{named}")["id"])

    holders = {each["data"].get("task") for each in api.events() if ANN in json.dumps(each)}
    assert holders == {"outer.a"} - {f"outer.{named}"}
    assert "erased" in api.log("w.a")


def test_a_wait_that_runs_and_a_watch_that_is_set_keep_their_paths(api, tmp_path):
    api.apply("w", {"a": {"type": "wait", "path": f"{tmp_path}/${{who}}", "params": {"who": ""}}})
    api.post("workflows/w/run", {"params": {"who": ANN}})
    waiting = api.instance("w.a", "running")["id"]
    assert waiting in erase(api, 409, containing=ANN)["detail"]
    api.post(f"instances/{waiting}/kill")

    (tmp_path / f"{ANN}.csv").touch()
    watch = {"path": f"{tmp_path}/{ANN}.*", "every": "100ms"}
    api.put("triggers/t", {"cycle": "day", "watch": watch})
    [sent] = eventually(lambda: api.items("triggers/t/occurrences"))
    assert "live in trigger t" in erase(api, 409, containing=ANN)["detail"]
    api.put("triggers/t", {"cycle": "day"})

    erase(api, containing=ANN)
    assert not is_in_the_feed(api) and not is_in_the_feed(api, sent["id"])


def test_in_standard_mode_a_second_admin_approves_and_later_copies_go_too(api, tmp_path):
    gate = Gate(tmp_path)
    api.apply("slow", {"a": shell(f"echo ${{who}}; {gate.code}", params={"who": ""})})
    greeted(api)
    api.patch("", {"mode": "standard"})
    asked = erase(api, containing=ANN)
    approval = f"releases/{asked['release']}/approve"
    assert asked["state"] == "pending"
    api.post(approval, expect=403)
    api.new_user("operator").post(approval, expect=403)

    api.post("workflows/slow/run", {"params": {"who": ANN}})
    eventually(gate.entries)
    assert "running" in erase(api, 409, containing=ANN)["detail"]
    second = api.new_user("admin")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("api.routes.releases.SECONDS_HELD", 0.2)
        assert "not complete" in second.post(approval)["notes"][0]
    gate.open()

    done = api.get(f"erasures/{asked['id']}", wait=60)
    assert (done["state"], done["approved_by"]) == ("completed", second.name)
    assert not is_in_the_feed(api) and "erased" in api.log("slow.a")


def test_an_erasure_that_is_rejected_or_has_lost_its_text_erases_nothing(api):
    run = greeted(api)
    api.patch("", {"mode": "standard"})
    second = api.new_user("admin")
    rejected, late = erase(api, containing=ANN), erase(api, containing=ANN)

    second.post(f"releases/{rejected['release']}/reject")
    assert api.get(f"erasures/{rejected['id']}")["state"] == "rejected"
    assert is_in_the_feed(api)

    second.post(f"releases/{erase(api, runs=run['id'])['release']}/approve")
    assert "Ask again" in second.post(f"releases/{late['release']}/approve")["notes"][0]
    assert api.get(f"erasures/{late['id']}")["state"] == "failed"


def test_it_resumes_wherever_it_was_cut_short(admin, database_url, monkeypatch):
    admin.apply("old", {"a": shell(f"echo {ANN}")})
    admin.run("old")
    admin.apply("old", {"a": shell()})
    code_hash = admin.events(type="instance.started")[0]["data"]["code_hash"]
    cuts = []

    def cut_short(connection, id, order):
        cuts.append(order)
        raise ConnectionError  # its order is recorded, and only the next pass carries that out

    monkeypatch.setattr(erasing, "EVENTS_AN_ORDER", 1)
    monkeypatch.setattr(erasing, "purge", cut_short)
    monkeypatch.setattr("infra.background.service.PAUSE_AFTER_FAILURE", 0)

    assert erase(admin, containing=ANN)["state"] == "completed"
    assert len(cuts) == 3
    assert tables_holding(database_url, ANN, code_hash) == set()
    Cli(admin)("audit", "verify")


@pytest.mark.slow
def test_it_goes_on_after_its_server_is_killed(start_process, start_server, database_url):
    server = start_process(FLOWLEDGER_DATABASE_URL=database_url)
    greeted(server.admin)
    with psycopg.connect(database_url) as holding, ThreadPoolExecutor() as threads:
        holding.execute("SELECT FROM flowledger.log_chunks FOR UPDATE")  # the events go first
        threads.submit(erase, server.admin, containing=ANN)
        blocked = "SELECT FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        eventually(lambda: holding.execute(blocked).rowcount)
        server.kill()
    assert "events" in tables_holding(database_url, ANN)

    admin = start_server().admin

    [erasure] = admin.items("erasures")
    assert admin.get(f"erasures/{erasure['id']}", wait=60)["state"] == "completed"
    assert tables_holding(database_url, ANN) == set()
    Cli(admin)("audit", "verify")


def test_no_server_writes_it_back_from_its_cache(start_server, database_url):
    first, second = start_server().admin, start_server().admin
    second.apply("w", {"a": shell()})
    second.post("tasks/w.a/freeze", {"reason": ANN})

    erase(first, containing=ANN)

    assert "erased" in second.post("tasks/w.a/lock")["hold"]["reason"]
    assert tables_holding(database_url, ANN) == set()


def test_the_command_line(api):
    cli = Cli(api)
    greeted(api)
    assert "--reason" in cli("erase", "--containing", ANN, expect=1).err
    arguments = ("erase", "--containing", "-", "--reason", "asked to")

    assert "Found 4 values, 1 logs" in cli(*arguments, "--dry-run", stdin=f"{ANN}\r\n").out
    assert "erased 4 values" in cli(*arguments, stdin=f"{ANN}\n").out

    [erasure] = cli.json("erasure", "list")["items"]
    assert "params.who" in cli("erasure", "show", erasure["id"]).out
    assert "Nothing was found" in cli(*arguments, stdin=ANN).err


def test_it_waits_for_a_rebuild_and_drops_what_an_interrupted_one_left(
    admin, database_url, monkeypatch
):
    greeted(admin)
    monkeypatch.setattr("api.routes.erasures.SECONDS_HELD", 0.1)
    with psycopg.connect(database_url, autocommit=True) as rebuilding:
        rebuilding.execute("SELECT pg_advisory_lock(%s)", [REBUILD_LOCK])
        rebuilding.execute(f"CREATE SCHEMA {SHADOW_SCHEMA}")
        rebuilding.execute(f"CREATE TABLE {SHADOW_SCHEMA}.runs AS TABLE flowledger_views.runs")
        asked = erase(admin, containing=ANN)
        assert asked["state"] == "erasing"

    assert admin.get(f"erasures/{asked['id']}", wait=60)["state"] == "completed"
    assert tables_holding(database_url, ANN) == set()

"""Real workers, on a real Redis."""

import signal

import httpx

from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.gates import Gate
from tests.support.redis import free_port


def outcomes(api, task):
    attempts = api.get(f"instances/{api.instance(task)['id']}/timeline")["attempts"]
    return [attempt["outcome"] for attempt in attempts]


def test_a_worker_runs_its_groups_with_secrets_files_live_logs_and_kill(
    start_server, redis, start_worker, tmp_path
):
    server, gate = start_server(celery_broker_url=redis.url), Gate(tmp_path)
    api = server.admin
    api.put("resource-groups/gpu", {"slots": 2})
    api.put("secrets/KEY", {"value": "hunter2"})
    api.put("resources/data.bin", b"\xff\x00abc")
    tasks = {
        "a": shell(
            "echo $KEY; wc -c < data.bin; echo n=7 >> $FLOWLEDGER_OUTPUT",
            secrets=["KEY"],
            resources=["data.bin"],
        ),
        "b": shell(
            f"echo got $n; {gate.code}", after=["a"], inputs={"n": "a.n"}, resource_group="gpu"
        ),
    }
    api.apply("w", tasks)
    run = api.post("workflows/w/run")["id"]

    plain = start_worker(server.url)
    api.instance("w.a", "succeeded")
    assert "hunter2" not in api.log("w.a")
    assert api.log("w.a").endswith("\n5\n")
    assert api.instance("w.b")["waiting_for"] == "slot"

    gpu = start_worker(server.url, "--group", "gpu")
    eventually(lambda: api.log("w.b") == "got 7\n")
    assert {w["name"]: (w["groups"], w["running"]) for w in api.items("/workers")} == {
        plain.name: (["default"], 0),
        gpu.name: (["default:gpu"], 1),
    }

    api.post(f"instances/{api.instance('w.b')['id']}/kill")
    assert api.finished(run)["counts"] == {"succeeded": 1, "killed": 1}
    assert not gate.is_held()


def test_a_running_task_outlives_its_server_and_its_broker(
    start_server, redis, start_worker, tmp_path
):
    options = {"celery_broker_url": redis.url, "port": free_port()}
    server, gate = start_server(**options), Gate(tmp_path)
    server.admin.apply("w", {"a": shell(gate.code), "b": shell(after=["a"])})
    worker = start_worker(server.url)
    run = server.admin.post("workflows/w/run")["id"]
    eventually(gate.is_held)
    # Its message is settled already, so no visibility timeout can deliver it again.
    eventually(lambda: not redis.has_unacknowledged_messages())

    server.stop()
    redis.restart()
    gate.open()
    api = start_server(**options).admin

    assert api.finished(run)["state"] == "succeeded"
    assert (outcomes(api, "w.a"), gate.entries()) == (["succeeded"], 1)
    assert api.run("w")["state"] == "succeeded"
    worker.process.terminate()
    assert worker.process.wait(60) == 0


def test_a_paused_worker_loses_its_task_before_another_gets_it(
    start_server, redis, start_worker, tmp_path
):
    server, gate = start_server(celery_broker_url=redis.url, lease_seconds=2), Gate(tmp_path)
    api = server.admin
    api.apply("w", {"a": shell(gate.code, retries=1)})
    first = start_worker(server.url, "--slots", "1")
    run = api.post("workflows/w/run")["id"]
    eventually(gate.is_held)

    first.process.send_signal(signal.SIGSTOP)
    start_worker(server.url)
    eventually(lambda: gate.entries() == 2)
    first.process.send_signal(signal.SIGCONT)
    first.process.terminate()  # it ends once its late report has been answered
    first.process.wait(60)
    gate.open()

    assert api.finished(run)["state"] == "succeeded"
    assert outcomes(api, "w.a") == ["lost", "succeeded"]
    assert not gate.overlapped()


def test_a_ticket_claims_once_and_a_claim_that_never_starts_is_lost(start_server, redis):
    server = start_server(celery_broker_url=redis.url, lease_seconds=1)
    api = server.admin
    api.apply("w", {"a": shell(), "b": shell()})
    api.post("workflows/w/run")

    def claim(token):
        request = {"token": token, "worker": {"name": "doomed", "slots": 4}}
        return httpx.post(f"{server.url}/worker/v1/claim", json=request, trust_env=False)

    ticket = redis.take_ticket("flowledger.tasks.default")
    assert claim(ticket[:-1] + "x").status_code == claim(api.token).status_code == 401
    assert claim(ticket).json()["grant"]["job"]["code"] == "true"
    assert claim(ticket).json() == {"grant": None, "lookout": None}

    assert "not heard from" in api.instance("w.a", "failed")["message"]
    assert api.instance("w.b")["attempts"] == 0

"""Races, lost replies and crashes, on real servers."""

from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import psycopg
import pytest

from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.proxy import CuttingProxy


def test_racing_saves_from_one_version_have_one_winner(start_server):
    clients = [start_server().admin, start_server().admin]
    etag = clients[0].put("tasks/t", shell())["etag"]

    def save(number):
        body, headers = shell(f"echo {number}"), {"If-Match": etag}
        return clients[number % 2].send("PUT", "tasks/t", body, headers).status_code

    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(save, range(16)))

    assert sorted(statuses) == [200] + [412] * 15
    assert clients[1].get("tasks/t")["definition"]["code"] == f"echo {statuses.index(200)}"


@pytest.mark.slow
def test_a_reader_tailing_two_busy_servers_misses_nothing(start_server):
    clients = [start_server().admin, start_server().admin]

    def write(number):
        return max(
            clients[number % 2].save(f"t{number}", shell(f"echo {n}"))["position"]
            for n in range(30)
        )

    seen, total = [], 3 + 8 * 31
    with ThreadPoolExecutor(8) as pool:
        written = pool.map(write, range(8))
        for turn in count():
            page = clients[turn % 2].get("/events", after=len(seen) and seen[-1], wait=30, limit=17)
            assert page["items"]
            seen += [int(event["position"]) for event in page["items"]]
            if seen[-1] == total:
                break

    assert max(written) == total
    assert seen == list(range(1, total + 1))


@pytest.mark.parametrize("delivered", [True, False], ids=["reply lost", "commit lost"])
def test_a_commit_that_is_cut_applies_once(start_server, database_url, cleanup, delivered):
    proxy = cleanup.enter_context(CuttingProxy(database_url))
    api = start_server(database_url=proxy.url).admin
    api.apply("w", {"a": shell()})
    proxy.cut_the_commit_of(b"flowledger.run.created", delivered)

    run = api.post("workflows/w/run")

    assert proxy.cuts == 1
    assert [each["id"] for each in api.items("runs")] == [run["id"]]
    assert api.finished(run["id"])["counts"] == {"succeeded": 1}


def test_a_server_goes_on_after_its_connections_are_ended(admin, database_url):
    admin.apply("w", {"a": shell()})
    with psycopg.connect(database_url) as connection:
        connection.execute(
            """SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity
               WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )

    assert admin.get("tasks/w.a")["status"] == "submitted"
    assert admin.run("w")["state"] == "succeeded"


def test_kill_9_loses_nothing_that_was_acknowledged(start_process, tmp_path):
    server, acknowledged, marker = start_process(), {}, tmp_path / "running"
    code = f'touch "{marker}"; while test -e "{marker}"; do sleep 0.02; done'
    server.admin.apply("w", {"a": shell(code, retries=1)})
    run = server.admin.post("workflows/w/run")["id"]
    eventually(marker.exists)

    def write(worker):
        with pytest.raises(httpx.TransportError):
            for number in range(100_000):
                name = f"t{worker}-{number}"
                acknowledged[name] = server.admin.put(f"tasks/{name}", shell())["position"]

    with ThreadPoolExecutor(4) as pool:
        writers = pool.map(write, range(4))
        eventually(lambda: len(acknowledged) > 100)
        server.kill()
        list(writers)

    api = start_process().admin
    saved = {e["data"]["task"]: int(e["position"]) for e in api.events(type="task.saved")}
    assert acknowledged.items() <= saved.items()
    assert acknowledged.keys() <= {task["address"] for task in api.items("tasks")}
    marker.unlink()
    assert api.finished(run)["state"] == "succeeded"
    attempts = api.get(f"instances/{api.instance('w.a')['id']}/timeline")["attempts"]
    assert [attempt["outcome"] for attempt in attempts] == ["succeeded"]

"""Several servers on one database, as processes that can be paused and killed."""

import signal

import pytest

from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.gates import Gate


@pytest.fixture
def start(start_process, database_url):
    settings = {"DATABASE_URL": database_url, "LEASE_SECONDS": 2, "SLOTS": 1, "DRAIN_SECONDS": 0}
    return lambda: start_process(**{f"FLOWLEDGER_{name}": v for name, v in settings.items()})


def attempts(api, task):
    return api.get(f"instances/{api.instance(task)['id']}/timeline")["attempts"]


def test_a_paused_server_makes_no_second_instance_or_attempt(start_server, clock, tmp_path):
    first, second = start_server(clock), start_server(clock)
    gate = Gate(tmp_path)
    gate.open()
    first.admin.apply("w", {"a": shell(gate.code)}, schedule={"cycle": "day", "at": "02:00"})
    woken_later = clock.listeners.pop()  # the second sleeps through the tick

    clock.set("2027-01-04T02:00:00Z")
    first.admin.instance("w.a", "succeeded")
    clock.listeners.append(woken_later)
    clock.set("2027-01-05T02:00:00Z")  # and now both race for the next

    eventually(lambda: len(second.admin.items("instances", state="succeeded")) == 2)
    assert [each["attempts"] for each in second.admin.items("instances")] == [1, 1]
    assert gate.entries() == 2


@pytest.mark.parametrize("fault", [signal.SIGSTOP, signal.SIGKILL], ids=["paused", "killed"])
@pytest.mark.slow
def test_a_lost_attempt_is_retried_elsewhere_and_never_beside_itself(start, tmp_path, fault):
    first, gate = start(), Gate(tmp_path)
    first.admin.apply("w", {"a": shell(gate.code, retries=1)})
    run = first.admin.post("workflows/w/run")["id"]
    eventually(gate.is_held)
    api = start().admin

    first.process.send_signal(fault)
    eventually(lambda: gate.entries() == 2)
    first.process.send_signal(signal.SIGCONT)
    first.stop()  # with its late report
    gate.open()

    assert api.finished(run)["state"] == "succeeded"
    lost, retry = attempts(api, "w.a")
    assert (lost["outcome"], retry["outcome"]) == ("lost", "succeeded")
    assert lost["worker"] != retry["worker"]
    assert not gate.overlapped()


def test_a_stopping_server_lets_short_tasks_end_and_records_the_rest(start_server, tmp_path):
    server, gate = start_server(drain_seconds=1), Gate(tmp_path)
    server.admin.apply("w", {"short": shell(gate.code), "long": shell("sleep 300")})
    server.admin.post("workflows/w/run")
    eventually(gate.is_held)

    gate.open()
    server.stop()

    api = start_server().admin
    assert api.instance("w.short")["state"] == "succeeded"
    assert api.instance("w.long")["message"] == "The server stopped while it was running."

"""Waits, watches and approvals behind Celery, and with two servers."""

from tests.support.client import shell
from tests.support.clock import eventually
from tests.waiting.test_waits import explained, history, start, wait
from tests.waiting.test_watches import sent, watching


def test_a_busy_worker_takes_them_and_another_goes_on_when_it_dies(
    start_server, redis, start_worker, tmp_path
):
    server = start_server(celery_broker_url=redis.url, lease_seconds=3)
    api, first = server.admin, start_worker(server.url, "--slots", "1")
    (inbox := tmp_path / "in").mkdir()
    api.apply("busy", {"t": shell("sleep 600")})
    start(api, "busy")
    api.instance("busy.t", "running")
    api.apply("w", {"t": wait(path=f"{inbox}/b")})
    run = start(api)
    watching(api, inbox)
    (inbox / "a").touch()
    assert sent(api, 1) == ["a"]
    first.process.kill()

    eventually(lambda: "no other has taken it up" in explained(api, "w.t"))
    (inbox / "b").touch()
    start_worker(server.url)
    assert api.finished(run)["state"] == "succeeded"
    assert history(api, "w.t") == ["created", "started", "handed_over", "handed_over", "succeeded"]
    assert sent(api, 2) == ["a", "b"]


def test_approvals_and_calls_go_on_while_the_only_worker_is_busy(start_server, redis, start_worker):
    server = start_server(celery_broker_url=redis.url, lease_seconds=3)
    api = server.admin
    start_worker(server.url, "--slots", "1")
    api.apply("busy", {"t": shell("sleep 600")})
    start(api, "busy")
    api.instance("busy.t", "running")
    api.apply("inner", {"pause": wait(**{"for": "100ms"}), "ask": {"type": "approval"}})
    api.apply("w", {"call": {"type": "workflow", "run": "inner"}})
    run = start(api)
    api.post(f"instances/{api.instance('inner.ask', 'running')['id']}/approve", {"reason": "fine"})
    assert api.finished(run)["state"] == "succeeded"

"""A continuous task behind Celery."""

import signal

from tests.support.client import shell
from tests.support.clock import eventually


def test_it_leaves_a_workers_only_slot_free_and_moves_on_when_that_worker_stops(
    start_server, redis, start_worker
):
    server = start_server(celery_broker_url=redis.url)
    api, first = server.admin, start_worker(server.url, "--slots", "1")
    code = """echo '{"phase": "up"}' > "$FLOWLEDGER_PROGRESS"; sleep 600"""
    api.apply("m", {"t": shell(code)}, type="continuous")
    route = f"instances/{api.instance('m.t')['id']}"
    eventually(lambda: api.get(route)["progress"]["phase"] == "up")
    api.apply("batch", {"a": shell()})
    assert api.run("batch")["state"] == "succeeded"

    first.process.send_signal(signal.SIGTERM)
    assert first.process.wait(60) == 0
    assert api.get(route)["state"] == "waiting"
    start_worker(server.url)
    eventually(lambda: api.get(route)["progress"]["attempt"] == 2)

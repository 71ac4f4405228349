from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.gates import Gate
from tests.support.redis import free_port


def test_a_result_that_waited_out_an_outage_claims_the_next_task_with_a_whole_lease(
    start_server, redis, start_worker, tmp_path
):
    options = {"celery_broker_url": redis.url, "port": free_port(), "lease_seconds": 4}
    server, gate = start_server(**options), Gate(tmp_path)
    server.admin.apply("w", {"a": shell(gate.code, retries=1), "b": shell("sleep 1", after=["a"])})
    worker = start_worker(server.url, "--slots", "1")
    run = server.admin.post("workflows/w/run")["id"]
    eventually(gate.is_held)

    server.stop()
    gate.open()
    eventually(lambda: worker.output.read_text().count("Leases were not renewed") > 7)

    assert start_server(**options).admin.finished(run)["state"] == "succeeded"

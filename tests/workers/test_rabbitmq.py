import shutil
import signal

import pytest

from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.gates import Gate
from tests.support.rabbitmq import RabbitMQ
from tests.support.servers import WorkerProcess

pytestmark = pytest.mark.skipif(
    not shutil.which("rabbitmq-server"), reason="rabbitmq-server is not installed"
)


def test_a_worker_outlasts_the_consumer_timeout(start_server, cleanup, tmp_path, tmp_path_factory):
    broker = cleanup.enter_context(RabbitMQ(tmp_path_factory.mktemp("rabbitmq")))
    server, gate = start_server(celery_broker_url=broker.url), Gate(tmp_path)
    api = server.admin
    worker = cleanup.enter_context(
        WorkerProcess(tmp_path, broker.url, server.url, ["--slots", "1"])
    )
    api.apply("w", {"long": shell(gate.code, priority=5), "a": shell("true"), "b": shell("true")})

    run = api.post("workflows/w/run")["id"]
    api.instance("w.long", "running")
    eventually(lambda: "PRECONDITION_FAILED" in worker.output.read_text())
    gate.open()

    assert api.finished(run)["counts"] == {"succeeded": 3}
    assert [each["attempts"] for each in api.items("instances")] == [1, 1, 1]
    assert worker.process.poll() is None
    worker.process.send_signal(signal.SIGTERM)
    assert worker.process.wait() == 0

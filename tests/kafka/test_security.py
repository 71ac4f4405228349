import json
import re
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from infra.reactors.kafka.consumer import Consumer
from infra.reactors.kafka.producer import Producer, Record
from infra.server.settings import Settings
from tests.support.gateway import Gateway
from tests.support.kafka import MockCluster

TOPIC = "flowledger.triggers"
PASSWORD = {"sasl_plain_username": "u", "sasl_plain_password": "sesame"}


@pytest.fixture(scope="module")
def cluster():
    with MockCluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def gateway(cluster, tmp_path_factory):
    with Gateway(cluster, tmp_path_factory.mktemp("tls"), "sesame") as gateway:
        cluster.advertise(gateway.port)
        yield gateway


@pytest.fixture
def settings(gateway):
    def with_(port=gateway.port, **options):
        usual = MockCluster.options | {
            "security_protocol": "SASL_SSL",
            "sasl_mechanism": "PLAIN",
            "ssl_cafile": str(gateway.certificate),
        }
        return Settings(kafka_bootstrap_servers=f"127.0.0.1:{port}", kafka_options=usual | options)

    return with_


@pytest.fixture
def provider():
    """An OAuth token endpoint that knows one client."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["Content-Length"])))
            is_known = self.headers["Authorization"] == "Basic " + b64encode(b"id:key").decode()
            self.send_response(200 if is_known else 401)
            self.end_headers()
            grant = {"access_token": "sesame", "expires_in": 600}
            self.wfile.write(
                json.dumps(grant if is_known else {"error": "invalid_client"}).encode()
            )

        def log_message(self, *_):
            pass

    asked = []
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        options = {
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_url": f"http://127.0.0.1:{server.server_port}/token",
            "sasl_oauth_client_id": "id",
            "sasl_oauth_client_secret": "key",
        }
        yield options, asked
        server.shutdown()


def partitions(settings):
    consumer = Consumer(settings)
    try:
        return consumer.extents(consumer.partitions([TOPIC]))
    finally:
        consumer.close()


def test_both_clients_sign_in_over_tls(settings):
    producer = Producer(settings(**PASSWORD))
    producer.publish([Record(TOPIC, b"key", b"value", b"text/plain")])
    producer.close()

    assert sum(extent.end for extent in partitions(settings(**PASSWORD)).values()) == 1


def test_a_token_is_fetched_once_for_all_connections(settings, gateway, provider):
    options, asked = provider
    more = {"sasl_oauth_scope": "kafka", "sasl_oauth_extensions": {"cluster": "c1"}}

    assert len(partitions(settings(**options, **more))) == 3
    assert asked == [b"grant_type=client_credentials&scope=kafka"]
    assert gateway.logins[-2:] == [b"n,,\x01auth=Bearer sesame\x01cluster=c1\x01\x01"] * 2


def test_a_token_is_read_from_a_file(settings, tmp_path):
    (path := tmp_path / "token").write_text("sesame\n")

    assert partitions(settings(sasl_mechanism="OAUTHBEARER", sasl_oauth_token_file=str(path)))


def test_each_failure_names_its_cause(settings, cluster, provider):
    without_tls = int(cluster.servers.split(":")[1])
    cases = {
        "refused the SASL credentials.*Invalid credentials": {"sasl_plain_password": "wrong"},
        "do not offer the SASL mechanism SCRAM-SHA-512": {"sasl_mechanism": "SCRAM-SHA-512"},
        "certificate is not trusted.*self.signed": {"ssl_cafile": None},
        "Does its listener speak PLAINTEXT": {"security_protocol": "PLAINTEXT"},
        "Does its listener speak SSL": {"security_protocol": "SSL"},
        "TLS failed": {"port": without_tls},
        "OAUTHBEARER needs sasl_oauth_token_url": {"sasl_mechanism": "OAUTHBEARER"},
        "gave no token.*401.*invalid_client": provider[0] | {"sasl_oauth_client_secret": "no"},
    }
    with ThreadPoolExecutor(len(cases)) as pool:  # each waits out its time-out
        tries = [pool.submit(partitions, settings(**PASSWORD | each)) for each in cases.values()]

    for words, attempt in zip(cases, tries, strict=True):
        assert re.search(words, str(attempt.exception()))

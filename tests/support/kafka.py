"""librdkafka's mock cluster: a real wire-protocol broker on loopback, which can be made to fail.

With TEST_KAFKA_BOOTSTRAP_SERVERS, tests use that cluster instead. It must be a disposable one:
they delete its `flowledger.*` topics. Those that inject faults are skipped there.
"""

import ctypes
import json
import os
import time
from contextlib import suppress
from pathlib import Path

import confluent_kafka
import pytest
from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from domain.subscribers.topics import CHECKPOINTS_TOPIC, EVENTS_TOPIC, TRIGGERS_TOPIC
from tests.support.clock import eventually

PARTITIONS = 3
PRODUCE = 0  # the protocol's number for the request


def _librdkafka():
    package = Path(confluent_kafka.__file__).parent
    [path] = [*package.parent.glob("confluent_kafka.libs/librdkafka*")] or package.glob(
        ".dylibs/librdkafka*"
    )
    library = ctypes.CDLL(str(path))
    for name in ("conf_new", "new", "mock_cluster_new"):
        getattr(library, f"rd_kafka_{name}").restype = ctypes.c_void_p
    library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
    return library


class Cluster:
    """Talks through confluent-kafka, a client that shares no code with the product's."""

    options = {}  # noqa: RUF012

    def __enter__(self):
        self._config = {"bootstrap.servers": self.servers, "log_level": 0}
        self._producer = Producer(self._config | {"linger.ms": 0, "reconnect.backoff.max.ms": 100})
        for topic in (TRIGGERS_TOPIC, EVENTS_TOPIC, CHECKPOINTS_TOPIC):
            self.create(topic)
        return self

    def __exit__(self, *_):
        self._producer.close()

    @property
    def settings(self):
        return {"kafka_bootstrap_servers": self.servers, "kafka_options": self.options}

    @property
    def environment(self):
        return {
            "FLOWLEDGER_KAFKA_BOOTSTRAP_SERVERS": self.servers,
            "FLOWLEDGER_KAFKA_OPTIONS": json.dumps(self.options),
        }

    def send(self, *messages, topic=TRIGGERS_TOPIC, partition=0, **details):
        failures = []
        for message in messages:
            value = json.dumps(message) if isinstance(message, dict) else message
            self._producer.produce(
                topic,
                value,
                partition=partition,
                on_delivery=lambda e, _: failures.append(e),
                **details,
            )
        assert self._producer.flush(30) == 0 and not any(failures), failures

    def read(self, topic, until):
        """All that is in the topic, each partition in order, once `until` holds for that."""
        quick = {"group.id": "reader", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        consumer, messages = Consumer(self._config | quick), []
        consumer.assign([TopicPartition(topic, n, 0) for n in range(PARTITIONS)])

        def is_enough():
            messages.extend(m for m in consumer.consume(10_000, 0.05) if not m.error())
            return until(messages)

        try:
            eventually(is_enough)
        finally:
            consumer.close()
        return messages


class MockCluster(Cluster):
    options = {"api_version": [2, 3], "fetch_max_wait_ms": 10}  # noqa: RUF012

    def __enter__(self):
        self._library, errors = _librdkafka(), ctypes.create_string_buffer(512)
        config = ctypes.c_void_p(self._library.rd_kafka_conf_new())
        self._library.rd_kafka_conf_set(config, b"log_level", b"0", errors, len(errors))
        self._handle = ctypes.c_void_p(self._library.rd_kafka_new(0, config, errors, len(errors)))
        self._cluster = ctypes.c_void_p(self._library.rd_kafka_mock_cluster_new(self._handle, 1))
        self.servers = self._call("cluster_bootstraps").decode()
        return super().__enter__()

    def __exit__(self, *_):
        super().__exit__()
        self._call("cluster_destroy")
        self._library.rd_kafka_destroy(self._handle)

    def create(self, topic):
        assert self._call("topic_create", topic.encode(), PARTITIONS, 1) == 0

    def advertise(self, port):
        self._call("broker_set_host_port", 1, b"127.0.0.1", port)

    def go_down(self):
        self._call("broker_set_down", 1)

    def come_up(self):
        self._call("broker_set_up", 1)

    def fail_produce_requests(self, *codes):
        errors = (ctypes.c_int * len(codes))(*codes)
        self._call("push_request_errors_array", PRODUCE, ctypes.c_size_t(len(codes)), errors)

    def set_reachable(self, topic, is_reachable):
        for partition in range(PARTITIONS):
            self._call("partition_set_leader", topic.encode(), partition, 1 if is_reachable else -1)

    def _call(self, name, *arguments):
        return getattr(self._library, f"rd_kafka_mock_{name}")(self._cluster, *arguments)


class RealCluster(Cluster):
    def __init__(self, servers):
        self.servers = servers

    def create(self, topic):
        admin = AdminClient(self._config)
        with suppress(KafkaException):
            admin.delete_topics([topic])[topic].result()
            time.sleep(1)  # brokers delete in the background
        admin.create_topics([NewTopic(topic, PARTITIONS)])[topic].result()

    def go_down(self, *_):
        pytest.skip("Only the mock cluster can be made to fail.")

    fail_produce_requests = set_reachable = go_down


def new_cluster():
    servers = os.environ.get("TEST_KAFKA_BOOTSTRAP_SERVERS")
    return RealCluster(servers) if servers else MockCluster()

"""Triggers in and events out. Kafka is librdkafka's mock cluster, in this process."""

import selectors
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from statistics import median
from typing import Any

import orjson
from kafka import KafkaProducer

from benchmarks.client import Client
from benchmarks.figures import Figure, median_of
from benchmarks.installation import installation
from benchmarks.workloads import seconds, submit, write_rate
from tests.support.kafka import MockCluster

_ids = count()


def figures() -> Iterator[Figure]:
    with installation() as server:
        client = server.client
        yield Figure("HTTP trigger to its task's first line", http_start_ms(client), "ms", 8)
        yield Figure("Writes slowed by 200 SSE subscribers", stream_slowdown(client), "%", 33)
    with MockCluster() as cluster:
        options = orjson.dumps(cluster.options).decode()
        with installation(kafka_bootstrap_servers=cluster.servers, kafka_options=options) as server:
            client = server.client
            start_ms = kafka_start_ms(client, cluster)
            yield Figure("Kafka trigger to its task's first line", start_ms, "ms", 30)
            rate = median_of(lambda: intake_rate(client, cluster), 3)
            yield Figure("Kafka triggers taken in", rate, "/s", 2000)
            bare = median_of(lambda: bare_producer_rate(client, cluster), 3)
            yield Figure("A bare kafka-python producer", bare, "events/s")
            relayed = median_of(lambda: relay_rate(client, cluster), 3)
            yield Figure("The relay, after an outage", relayed, "events/s", round(bare * 0.7))


def http_start_ms(client: Client) -> float:
    return _start_ms(client, lambda name, id: client.post(f"triggers/{name}/send", {"id": id}))


def kafka_start_ms(client: Client, cluster: MockCluster, times: int = 40) -> float:
    def send(name: str, id: str) -> None:
        cluster.send(_message(name, id) | {"project": client.project})

    return _start_ms(client, send, times)


def intake_rate(client: Client, cluster: MockCluster, messages: int = 5000) -> float:
    """Until the last is recorded. The relay publishes their events meanwhile."""
    name = _new_trigger(client)
    batch = [orjson.dumps(_message(name, str(n))) for n in range(messages)]

    def newest() -> list[str]:
        return [each["id"] for each in client.get(f"triggers/{name}/occurrences?limit=1")["items"]]

    def take_in() -> None:
        cluster.send(*batch)
        until(lambda: newest() == [str(messages - 1)])

    return messages / seconds(take_in)


def relay_rate(client: Client, cluster: MockCluster, events: int = 10_000) -> float:
    """From its first page on, so that the wait to reconnect is left out."""

    def lag() -> int:
        return int(client.get("/kafka")["relay"]["lag"])

    until(lambda: not lag())
    cluster.go_down()
    for _ in range(events // 2000):  # each task is created, saved, submitted and released
        submit(client, {f"t{n}": {"type": "virtual"} for n in range(500)})
    backlog = lag()
    cluster.come_up()
    until(lambda: lag() < backlog - 100)
    return lag() / seconds(lambda: until(lambda: not lag()))


def bare_producer_rate(client: Client, cluster: MockCluster, times: int = 10) -> float:
    """Events of the same kinds, with their keys and header, on the library's default settings."""
    submit(client, {f"t{n}": {"type": "virtual"} for n in range(250)})
    events = client.get("/events?type=task&limit=1000")["items"]
    records = [(event["subject"].encode(), orjson.dumps(event)) for event in events] * times
    headers = [("content-type", b"application/cloudevents+json; charset=UTF-8")]
    until(lambda: not client.get("/kafka")["relay"]["lag"])
    with KafkaProducer(bootstrap_servers=cluster.servers, api_version=(2, 3)) as producer:
        producer.send("bare", b"").get()

        def produce() -> None:
            for key, value in records:
                producer.send("bare", value, key, headers)
            producer.flush()

        return len(records) / seconds(produce)


def stream_slowdown(client: Client, subscribers: int = 200) -> float:
    """In percent, over rounds with and without them. Each subscriber is sent every event."""

    def once() -> float:
        alone = write_rate(client)
        with _subscribed(client, subscribers):
            return 100 * (1 - write_rate(client) / alone)

    return median_of(once, 3)


@contextmanager
def _subscribed(client: Client, subscribers: int) -> Iterator[None]:
    selector, done, scratch = selectors.DefaultSelector(), threading.Event(), bytearray(1 << 20)
    sockets: list[socket.socket] = []
    for _ in range(subscribers):
        each = client.another()
        each.send("GET", "/events/stream?from_now=true")
        if b" 200 " not in each.socket.recv(4096):
            raise RuntimeError("A stream was refused.")
        selector.register(each.socket, selectors.EVENT_READ, len(sockets))
        sockets.append(each.socket)
    received = [0] * subscribers

    def drain() -> None:
        while not done.wait(0.05):
            for key, _ in selector.select(0):
                received[key.data] += sockets[key.data].recv_into(scratch)

    reader = threading.Thread(target=drain)
    reader.start()
    try:
        yield
    finally:
        done.set()
        reader.join()
        for each_socket in sockets:
            each_socket.close()
    if min(received) < 500_000:
        raise RuntimeError("A subscriber was not sent the events.")


def _start_ms(client: Client, send: Callable[[str, str], object], times: int = 40) -> float:
    """From before the sending until bash reads the clock."""
    name = _new_trigger(client)
    stamp = {"type": "shell", "code": 'echo "at=$EPOCHREALTIME" >> "$FLOWLEDGER_OUTPUT"'}
    submit(client, {"t": stamp}, listens=[name])
    delays = []
    for number in range(times):
        time.sleep(0.1)
        head, sent = client.get("/history?limit=1")["items"][0]["position"], time.time()
        send(name, str(number))
        time.sleep(0.05)  # asking sooner would compete with what is measured
        [ended] = client.get(f"/events?after={head}&type=instance.succeeded&wait=30")["items"]
        delays.append(float(ended["data"]["outputs"]["at"].replace(",", ".")) - sent)
    return median(delays) * 1000


def _new_trigger(client: Client) -> str:
    return str(client.call("PUT", f"triggers/t{next(_ids)}", {"cycle": "day"})["name"])


def _message(trigger: str, id: str) -> dict[str, Any]:
    return {"project": "default", "trigger": trigger, "id": id, "payload": {"rows": 42}}


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise RuntimeError("The work was not done within a minute.")
        time.sleep(0.05)

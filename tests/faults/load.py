"""Clients that keep a cluster busy, and note what they were told and what they were sent."""

import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
from confluent_kafka import Consumer, TopicPartition

from domain.subscribers.topics import EVENTS_TOPIC
from tests.support.client import connect, shell
from tests.support.kafka import PARTITIONS

TICK_SECONDS = 2
UPSTREAM = {"a": [], "b": ["a"], "c": ["a"], "d": ["b", "c"]}


def witnessing(journal, seconds):
    """A task's own account of itself, which owes nothing to the ledger."""
    return (
        f'note() {{ echo "$1 $instance_id $attempt" >> "{journal}"; }}\n'
        f'exec 9>"{journal}.locks/$instance_id"; flock -n 9 || note overlap\n'
        f"note start; echo working; sleep {seconds}; note end"
    )


class Load:
    def __init__(self, cluster, seed):
        self.cluster, self.journal = cluster, cluster.folder / "journal"
        self.acknowledged, self.triggers, self.refusals = [], [], []
        self.from_kafka, self.from_feed = {}, []
        self._seed, self._sending, self._listening = seed, threading.Event(), threading.Event()

    def __enter__(self):
        self.journal.touch()
        self.journal.with_suffix(".locks").mkdir()
        api = self.admin = connect(self.cluster.urls[0], self.cluster.token)
        tasks = {
            name: shell(witnessing(self.journal, 1.2 * (name == "b")), after=after, retries=100)
            for name, after in UPSTREAM.items()
        }
        api.put("triggers/orders", {"cycle": "day"})
        api.apply("asked", tasks)
        api.apply("heard", {"a": tasks["a"]}, type="triggered", listens=["orders"])
        api.apply("ticking", tasks, schedule={"cron": f"0/{TICK_SECONDS} * * * * ?"})
        self._sending.set()
        self._listening.set()
        self._pool = pool = ThreadPoolExecutor(5)
        self._senders = [*(pool.submit(self._command, n) for n in (0, 1)), pool.submit(self._send)]
        self._listeners = [pool.submit(self._consume), pool.submit(self._follow)]
        return self

    def __exit__(self, *_):
        self._sending.clear()
        self._listening.clear()
        self._pool.shutdown()
        for listener in self._listeners:
            listener.result()

    def stop_sending(self):
        self._sending.clear()
        for sender in self._senders:
            sender.result(120)

    def _command(self, client):
        """Each is sent to one server after the other, under one key, until it is answered."""
        chance, servers = random.Random(f"{self._seed} {client}"), self._clients()
        for number in count():
            if not self._sending.is_set():
                return
            name = f"command-{client}-{number}"
            path = "workflows/asked/run" if chance.random() < 0.04 else "/users/admin/tokens"
            while self._listening.is_set():
                with suppress(httpx.TransportError):
                    server, key = chance.choice(servers), {"Idempotency-Key": name}
                    answer = server.send("POST", path, {"reason": name}, key)
                    if answer.status_code == 200:
                        self.acknowledged.append((name, answer.json()["position"]))
                        break
                    if answer.status_code != 503:
                        self.refusals.append(f"{name}: {answer.text}")
                        break
                time.sleep(0.05)
            time.sleep(0.04)

    def _send(self):
        while self._sending.is_set():
            message = {"project": "default", "trigger": "orders", "id": str(len(self.triggers))}
            self.cluster.kafka.send(message, partition=len(self.triggers) % PARTITIONS)
            self.triggers.append(message["id"])
            time.sleep(0.5)

    def _consume(self):
        """All along, since the mock broker keeps only a few megabytes."""
        quick = {"fetch.wait.max.ms": 50, "reconnect.backoff.max.ms": 100, "log_level": 0}
        place = {"bootstrap.servers": self.cluster.kafka.servers, "group.id": "checker"}
        consumer = Consumer(place | quick | {"enable.auto.commit": False})
        consumer.assign([TopicPartition(EVENTS_TOPIC, n, 0) for n in range(PARTITIONS)])
        while self._listening.is_set():
            events = (json.loads(m.value()) for m in consumer.consume(10_000, 0.1) if not m.error())
            self.from_kafka |= {int(event["position"]): event["id"] for event in events}
        consumer.close()

    def _follow(self):
        chance, servers, after = random.Random(self._seed), self._clients(), 0
        while self._listening.is_set():
            with suppress(httpx.TransportError):
                answer = chance.choice(servers).send("GET", "/events", after=after, limit=1000)
                if answer.status_code not in (200, 503):
                    self.refusals.append(f"The feed: {answer.text}")
                for event in answer.json().get("items", ()):
                    self.from_feed.append(event["id"])
                    after = event["position"]
            time.sleep(0.1)

    def _clients(self):
        clients = [connect(url, self.cluster.token) for url in self.cluster.urls]
        for client in clients:
            client.http.timeout = 1.5
        return clients

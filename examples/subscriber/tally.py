"""Count how each task's instances end, from Kafka: `python tally.py DATABASE`.

An event can come twice. First deliveries are in order for each subject, so it is enough to keep
each subject's highest `streamversion`, in the same transaction as the count.
"""

import json
import os
import sqlite3
import sys

from kafka import KafkaConsumer, TopicPartition

TOPIC = "flowledger.events"
SCHEMA = """
    CREATE TABLE IF NOT EXISTS seen (subject TEXT PRIMARY KEY, version INTEGER);
    CREATE TABLE IF NOT EXISTS tally (project, task, ending, n, UNIQUE (project, task, ending));
"""
IF_NEW = """INSERT INTO seen VALUES (:subject, :streamversion) ON CONFLICT (subject)
            DO UPDATE SET version = excluded.version WHERE excluded.version > version"""
COUNT = "INSERT INTO tally VALUES (?, ?, ?, 1) ON CONFLICT DO UPDATE SET n = n + 1"

database = sqlite3.connect(sys.argv[1])
database.executescript(SCHEMA)
consumer = KafkaConsumer(
    bootstrap_servers=os.environ["FLOWLEDGER_KAFKA_BOOTSTRAP_SERVERS"],
    api_version=os.environ.get("KAFKA_API_VERSION"),
    auto_offset_reset="earliest",
)
consumer.assign([TopicPartition(TOPIC, n) for n in consumer.partitions_for_topic(TOPIC)])


def count(event):
    ending = event["type"].removeprefix("flowledger.instance.")
    if ending in ("succeeded", "failed", "killed") and not event["data"].get("will_retry"):
        with database:
            is_new = database.execute(IF_NEW, event).rowcount
            if is_new:
                database.execute(COUNT, (event["project"], event["data"]["task"], ending))
        print(event["data"]["task"], ending if is_new else "(seen before)", flush=True)


while True:
    for messages in consumer.poll(timeout_ms=250).values():
        for message in messages:
            count(json.loads(message.value))

"""Announce files over Kafka: `python announce.py FILE...`.

A file's id follows from its path and its time of change. So running this again starts nothing,
unless the file has changed.
"""

import hashlib
import json
import os
import sys
from pathlib import Path

from kafka import KafkaProducer

producer = KafkaProducer(
    bootstrap_servers=os.environ["FLOWLEDGER_KAFKA_BOOTSTRAP_SERVERS"],
    api_version=os.environ.get("KAFKA_API_VERSION"),
)
for name in sys.argv[1:]:
    path = Path(name).resolve()
    stat = path.stat()
    message = {
        "project": os.environ.get("FLOWLEDGER_PROJECT", "default"),
        "trigger": "file_arrived",
        "id": hashlib.sha256(f"{path} {stat.st_mtime_ns}".encode()).hexdigest(),
        "payload": {"path": str(path), "size": stat.st_size},
    }
    producer.send("flowledger.triggers", json.dumps(message).encode()).get(timeout=30)
    print(f"Announced {path}")
producer.close()

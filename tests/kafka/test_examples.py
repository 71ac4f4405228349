import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support.cli import Cli

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_file_announced_twice_runs_once_and_is_counted_once(cluster, start_with_kafka, tmp_path):
    def run(program, *arguments):
        version = ".".join(map(str, cluster.options.get("api_version", ["auto"])))
        variables = {"KAFKA_API_VERSION": version, "FLOWLEDGER_PROJECT": "default"}
        command = [sys.executable, EXAMPLES / program, *arguments]
        subprocess.run(command, env=os.environ | cluster.environment | variables, check=True)

    admin, file = start_with_kafka().admin, tmp_path / "it's here.csv"
    file.write_text("a\nb\n")
    Cli(admin)("trigger", "define", "file_arrived", "--cycle", "day")
    Cli(admin)("apply", EXAMPLES / "triggers/workflow.yaml", "--submit")

    run("triggers/announce.py", file, file)

    admin.instance("ingest.count", "succeeded")
    assert admin.log("ingest.count").split() == f"{file} has 2 lines in 4 bytes".split()
    records = cluster.read("flowledger.events", lambda ms: any(map(_is_success, ms)))
    [success] = filter(_is_success, records)
    cluster.send(success.value(), topic="flowledger.events", partition=success.partition())

    run("subscriber/tally.py", tmp_path / "tally.db", "2")

    with closing(sqlite3.connect(tmp_path / "tally.db")) as database:
        assert list(database.execute("SELECT * FROM tally")) == [
            ("default", "ingest.count", "succeeded", 1)
        ]
    assert len(admin.items("runs")) == 1


def _is_success(record):
    return b'"flowledger.instance.succeeded"' in record.value()

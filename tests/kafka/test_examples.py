import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support.cli import Cli
from tests.support.clock import eventually
from tests.support.servers import clean_environment

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_file_announced_twice_runs_once_and_is_counted_once(cluster, start_with_kafka, tmp_path):
    def start(program, *arguments):
        version = ".".join(map(str, cluster.options.get("api_version", ["auto"])))
        variables = clean_environment(tmp_path, KAFKA_API_VERSION=version, **cluster.environment)
        with output.open("w") as file:
            command = [sys.executable, EXAMPLES / program, *arguments]
            return subprocess.Popen(command, env=variables, stdout=file)

    output = tmp_path / "output"
    admin, file = start_with_kafka().admin, tmp_path / "it's here.csv"
    file.write_text("a\nb\n")
    Cli(admin)("trigger", "set", "file_arrived", "--cycle", "day")
    Cli(admin)("apply", EXAMPLES / "triggers/workflow.yaml", "--submit")

    assert start("triggers/announce.py", file, file).wait(60) == 0

    admin.instance("ingest.count", "succeeded")
    assert admin.log("ingest.count").split() == f"{file} has 2 lines in 4 bytes".split()
    records = cluster.read("flowledger.events", lambda ms: any(map(_is_success, ms)))
    [success] = filter(_is_success, records)
    cluster.send(success.value(), topic="flowledger.events", partition=success.partition())

    with start("subscriber/tally.py", tmp_path / "tally.db") as subscriber:
        try:
            eventually(lambda: "seen before" in output.read_text())
        finally:
            subscriber.terminate()

    with closing(sqlite3.connect(tmp_path / "tally.db")) as database:
        assert list(database.execute("SELECT * FROM tally")) == [
            ("default", "ingest.count", "succeeded", 1)
        ]
    assert len(admin.items("runs")) == 1


def _is_success(record):
    return b'"flowledger.instance.succeeded"' in record.value()

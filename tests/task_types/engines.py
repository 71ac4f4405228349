"""Private servers of the engines that need a JVM. Each listens on 127.0.0.1 only."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.support.clock import eventually
from tests.support.redis import free_port

QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
START_SECONDS = 220


@contextmanager
def trino_server(folder):
    """Its address. The catalogue `memory` is quick, and `hive` has transactions."""
    if not (os.environ.get("TRINO_HOME") and find_spec("trino") and shutil.which("java")):
        pytest.skip("It needs Java, the extra `trino` and a server in TRINO_HOME: see .ci/run")
    home, address = Path(os.environ["TRINO_HOME"]), f"127.0.0.1:{(port := free_port())}"
    catalogues = {
        "memory": "",
        "hive": f"hive.metastore=file\nhive.metastore.catalog.dir={folder.as_uri()}/hive",
    }
    for part in ("plugin", "etc/catalog"):
        (folder / part).mkdir(parents=True)
    for name, settings in catalogues.items():
        (folder / "plugin" / name).symlink_to(home / "plugin" / name)
        (folder / f"etc/catalog/{name}.properties").write_text(f"connector.name={name}\n{settings}")
    (folder / "etc/config.properties").write_text(
        f"node.environment=test\nnode.bind-ip=127.0.0.1\nnode.internal-address=127.0.0.1\n"
        f"http-server.http.port={port}\ndiscovery.uri=http://{address}\nweb-ui.enabled=false\n"
    )
    command = ["java", "-Xmx1g", *QUICK_START, "-Djdk.attach.allowAttachSelf=true"]
    command += ["-Dconfig=etc/config.properties", "-cp", f"{home}/lib/*"]

    def is_ready():
        """It says that it has started before it has found a node to run a query on."""
        from trino.dbapi import connect

        place = {"catalog": "memory", "schema": "default", "max_attempts": 1}
        with suppress(Exception), connect("127.0.0.1", port, "test", **place) as connection:
            cursor = connection.cursor()
            cursor.execute("CREATE TABLE IF NOT EXISTS ready AS SELECT 1 AS n").fetchall()
            rows = cursor.execute("SELECT n FROM ready").fetchall()
            cursor.execute("DROP TABLE ready").fetchall()
            return rows

    with _running([*command, "io.trino.server.TrinoServer"], folder, is_ready):
        yield address


@contextmanager
def thrift_server(folder):
    """The address of the one that comes with pyspark."""
    if not (find_spec("pyspark") and find_spec("pyhive") and shutil.which("java")):
        pytest.skip("It needs Java, pyspark and the extra `hive`: see .ci/run")
    port = free_port()
    command = [Path(sys.executable).with_name("spark-submit"), "--master", "local[1]"]
    command += ["--driver-java-options", " ".join(QUICK_START)]
    for setting in ("ui.enabled=false", "driver.host=127.0.0.1", "sql.shuffle.partitions=1"):
        command += ["--conf", f"spark.{setting}"]
    command += ["--class", "org.apache.spark.sql.hive.thriftserver.HiveThriftServer2"]
    command += ["spark-internal", "--hiveconf", f"hive.server2.thrift.port={port}"]
    command += ["--hiveconf", "hive.server2.thrift.bind.host=127.0.0.1"]

    def is_ready():
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", port)) == 0

    env = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    with _running(command, folder, is_ready, env):
        yield f"127.0.0.1:{port}"


@contextmanager
def _running(command, folder, is_ready, env=None):
    log = folder / "server.log"
    with (
        log.open("w") as output,
        subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | (env or {}),
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,
        ) as process,
    ):
        try:
            eventually(lambda: process.poll() is not None or is_ready(), START_SECONDS)
            assert process.poll() is None, log.read_text()[-4000:]
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)

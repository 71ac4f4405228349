"""A server as a user starts it, with its default settings, and what it costs the machine."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.client import Client

FLOWLEDGER = str(Path(sys.executable).with_name("flowledger"))


@dataclass(frozen=True)
class Installation:
    client: Client
    process: psutil.Process
    folder: Path
    seconds_to_start: float

    def memory_mb(self) -> float:
        """PSS, without PostgreSQL."""
        return sum(each.memory_full_info().pss for each in self._own_processes()) / 1e6

    def idle_cpu_percent(self, seconds: float = 20) -> float:
        before = self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / seconds * 100

    def cpu_seconds(self) -> float:
        return sum(sum(each.cpu_times()[:2]) for each in self._own_processes())

    def _own_processes(self) -> Iterator[psutil.Process]:
        for each in (self.process, *self.process.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):  # a connection's process may end meanwhile
                if each.name() != "postgres":
                    yield each


@contextmanager
def installation(folder: Path | None = None, **settings: object) -> Iterator[Installation]:
    """On an empty folder, unless one is given."""
    with ExitStack() as stack:
        folder = folder or Path(stack.enter_context(tempfile.TemporaryDirectory())) / "data"
        command = [FLOWLEDGER, "serve", "--data-dir", str(folder), "--port", "0"]
        home = {"HOME": stack.enter_context(tempfile.TemporaryDirectory())}  # for placeholders
        start = time.perf_counter()
        server = stack.enter_context(
            subprocess.Popen(
                command, env=environment(**settings) | home, stdout=subprocess.PIPE, text=True
            )
        )
        stack.callback(server.terminate)
        assert server.stdout
        if not (address := re.search(r"http://[\d.:]+", server.stdout.readline())):
            raise RuntimeError("The server did not start.")
        client = Client(address[0], (folder / "admin.token").read_text().strip())
        client.get("/me")
        yield Installation(client, psutil.Process(server.pid), folder, time.perf_counter() - start)


def environment(**settings: object) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FLOWLEDGER_")}
    return inherited | {
        f"FLOWLEDGER_{name.upper()}": str(value) for name, value in settings.items()
    }

import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path

import psutil

from api.server import serve
from infra.server.settings import Settings
from tests.support.client import connect
from tests.support.clock import eventually

FLOWLEDGER = str(Path(sys.executable).with_name("flowledger"))


def clean_environment(home, **variables):
    """No setting of the developer's own, and no way to find their own server."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("FLOWLEDGER_", "XDG_"))}
    places = {f"XDG_{kind}_HOME": str(home / kind.lower()) for kind in ("DATA", "STATE")}
    return kept | places | {name: str(value) for name, value in variables.items()}


def agents_of(data_dir):
    """The living agents that the servers on this folder have started."""
    found = []
    for file in data_dir.resolve().glob("agents/*/*/pid"):
        with suppress(OSError, ValueError, psutil.Error):
            process = psutil.Process(int(file.read_text()))
            if file.parent.name in " ".join(process.cmdline()):
                found.append(process)
    return found


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE


def end_agents(data_dir):
    """They would wait for the next server, and so outlive the test."""
    for agent in agents_of(data_dir):
        with suppress(psutil.NoSuchProcess):
            agent.terminate()
            agent.send_signal(signal.SIGCONT)
        eventually(lambda agent=agent: not is_alive(agent))


class ServerThread:
    """A whole server in this process, through the product's own composition root."""

    def __init__(self, clock=None, **options):
        self.clock = clock
        self.settings = Settings.model_validate(
            {"host": "127.0.0.1", "port": 0, "drain_seconds": 0, **options}
        )

    def __enter__(self):
        started = Future()

        def run():
            try:
                serve(self.settings, started.set_result, self.clock)
            except BaseException as error:
                started.set_exception(error)

        self._thread = threading.Thread(target=run)
        self._thread.start()
        self._ready = started.result(60)
        self.url = self._ready.url
        self.admin = connect(self.url, self._ready.folder.admin_token.read_text().strip())
        if self.clock:
            self.clock.listeners.append(self._ready.wake)
        return self

    def stop(self):
        if self._thread.is_alive():
            if self.clock:
                self.clock.listeners.remove(self._ready.wake)
            self.admin.http.close()
            self._ready.stop()
            self._thread.join()

    def __exit__(self, *_):
        self.stop()


class ServerProcess:
    def __init__(self, data_dir, variables):
        self.data_dir = data_dir
        self.env = clean_environment(data_dir.parent / "home", **variables)

    def __enter__(self):
        command = [FLOWLEDGER, "serve", "--data-dir", self.data_dir, "--port", "0"]
        self.output = self.data_dir.parent / f"server-{id(self)}.log"
        with self.output.open("w") as output:
            self.process = subprocess.Popen(command, env=self.env, stdout=output, stderr=output)
        self.url = eventually(self._announced_url)
        self.admin = connect(self.url, (self.data_dir / "admin.token").read_text().strip())
        return self

    def _announced_url(self):
        assert self.process.poll() is None, self.output.read_text()
        found = re.search(r"(http://127\.0\.0\.1:\d+)\D", self.output.read_text())
        return found and found[1]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def __exit__(self, *_):
        self.admin.http.close()
        self.stop()
        end_agents(self.data_dir)


class WorkerProcess:
    """`flowledger worker`, with no token, key or database."""

    def __init__(self, folder, broker_url, server_urls, options=()):
        self.command = [FLOWLEDGER, "worker", "--url", server_urls, *options]
        self.env = clean_environment(folder / "elsewhere", FLOWLEDGER_CELERY_BROKER_URL=broker_url)
        self.output = folder / f"worker-{id(self)}.log"

    def __enter__(self):
        with self.output.open("w") as output:
            self.process = subprocess.Popen(
                self.command, env=self.env, stdout=output, stderr=output
            )
        self.name = eventually(self._announced_name)
        return self

    def _announced_name(self):
        assert self.process.poll() is None, self.output.read_text()
        found = re.search(r"The worker (\S+) is ready", self.output.read_text())
        return found and found[1]

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

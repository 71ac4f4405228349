"""Two servers and two Celery workers, with their PostgreSQL, Redis and Kafka, all on loopback."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from infra.postgres.cluster import PID_FILE
from infra.postgres.embedded import embedded_postgres
from tests.support.clock import eventually
from tests.support.kafka import MockCluster
from tests.support.proxy import CuttingProxy
from tests.support.redis import Redis, free_port
from tests.support.servers import FLOWLEDGER, clean_environment

LEASE_SECONDS = 2


class Node:
    """One of our programs, started again whenever it has ended, as a service manager would."""

    def __init__(self, name, folder, arguments, settings, greeting):
        self.name, self.output = name, folder / f"{name}.log"
        self.died = 0
        """How often it ended unasked, after it had come up."""
        variables = {f"FLOWLEDGER_{key}": value for key, value in settings.items()}
        self._env = clean_environment(folder / "home", **variables)
        self._command, self._greeting = [FLOWLEDGER, *map(str, arguments)], greeting

    def __enter__(self):
        with self.output.open("ab") as output:
            self._began_at, self._is_ready = output.tell(), False
            self.process = subprocess.Popen(
                self._command, env=self._env, stdout=output, stderr=output
            )
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def is_up(self):
        if self.process.poll() is not None:
            self.died += self._is_ready
            self.__enter__()
        elif not self._is_ready:
            with self.output.open("rb") as output:
                output.seek(self._began_at)
                self._is_ready = self._greeting in output.read()
        return self._is_ready

    def end(self, how):
        self._is_ready = False
        self.process.send_signal(how)
        return self._restart

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        return partial(self.process.send_signal, signal.SIGCONT)

    def _restart(self):
        self.process.wait(120)
        self.__enter__()


class Postgres:
    def __init__(self, folder):
        self._folder, self._stack = folder, ExitStack()

    def __enter__(self):
        self.url = self._stack.enter_context(embedded_postgres(self._folder))
        return self

    def __exit__(self, *_):
        self._stack.close()

    def stop(self, crash=False):
        if crash:  # no checkpoint is made, so the next start has to recover
            os.kill(int((self._folder / PID_FILE).read_text().split()[0]), signal.SIGQUIT)
        self._stack.close()
        return self.__enter__


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def start(self):
        folder, enter = self.folder, self.enter_context
        # A short path keeps the socket's address the same across restarts.
        self.postgres = enter(Postgres(Path(enter(tempfile.TemporaryDirectory())) / "postgres"))
        self.redis, self.kafka = enter(Redis(folder)), enter(MockCluster())
        self.proxies = [enter(CuttingProxy(self.postgres.url)) for _ in range(2)]
        ports, broker = [free_port(), free_port()], {"CELERY_BROKER_URL": self.redis.url}
        self.urls = [f"http://127.0.0.1:{port}" for port in ports]
        kafka = {k.removeprefix("FLOWLEDGER_"): v for k, v in self.kafka.environment.items()}
        shared = broker | kafka | {"DATA_DIR": folder / "data", "LEASE_SECONDS": LEASE_SECONDS}
        shared["ARCHIVE_AFTER_DAYS"] = 0  # both servers pack all the time, close behind the head
        self.servers, self.workers = [], []
        for n, urls in enumerate([self.urls, self.urls[::-1]]):
            settings = shared | {"DATABASE_URL": self.proxies[n].url, "PORT": ports[n]}
            server = Node(f"server-{n}", folder, ["serve"], settings, b"The admin token is in")
            arguments = ["worker", "--slots", 8, "--url", ",".join(urls)]
            self.servers.append(enter(server))
            self.workers.append(enter(Node(f"worker-{n}", folder, arguments, broker, b"is ready")))
        self.nodes = self.servers + self.workers
        eventually(self.is_up)
        self.token = (folder / "data" / "admin.token").read_text().strip()
        return self

    def is_up(self):
        return all([node.is_up() for node in self.nodes])  # noqa: C419 (each may need a restart)

    def stop_redis(self):
        self.redis.__exit__()
        return self.redis.__enter__

    def stop_kafka(self):
        self.kafka.go_down()
        return self.kafka.come_up

    def cut_a_commit(self, server, delivered):
        proxy = self.proxies[server]
        cuts = proxy.cuts
        proxy.cut_the_commit_of(b"flowledger.", delivered)

        def wait_for_the_cut():
            with suppress(AssertionError):  # its server may be down; the plan stays until it writes
                eventually(lambda: proxy.cuts > cuts, 2)

        return wait_for_the_cut

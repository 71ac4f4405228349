import os
import signal
import socket
import subprocess
from pathlib import Path

from tests.support.clock import eventually
from tests.support.redis import free_port

# Debian's own wrapper changes user, and uses the machine's folders.
PROGRAM = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")


class RabbitMQ:
    """A real RabbitMQ on loopback, whose `consumer_timeout` is a second."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}//"
        self.log = folder / "output.log"

    def __enter__(self):
        folder, names = self.folder, free_port()
        (folder / "advanced.config").write_text(
            "[{rabbit, [{consumer_timeout, 1000}, {channel_tick_interval, 250}]},"
            " {kernel, [{inet_dist_use_interface, {127,0,0,1}}]}]."
        )
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "ERL_EPMD_PORT": str(names),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODENAME": "test@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_CONF_ENV_FILE": str(folder / "none"),
            "RABBITMQ_CONFIG_FILE": str(folder / "none.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(folder / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(folder / "data"),
            "RABBITMQ_LOG_BASE": str(folder),
            "RABBITMQ_LOGS": "-",
        }
        with self.log.open("w") as log:
            # Left to itself, Erlang starts its name server as a daemon that outlives the test.
            self._processes = [
                subprocess.Popen(command, env=env, stdout=log, stderr=log, start_new_session=True)
                for command in ("epmd", PROGRAM)
            ]
        try:
            eventually(self._answers, 180)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for process in self._processes:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _answers(self):
        assert self._processes[1].poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

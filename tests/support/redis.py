import socket
import subprocess

from kombu import Connection

from tests.support.clock import eventually


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Redis:
    """A real Redis on loopback. It keeps nothing across a restart."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"

    def __enter__(self):
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(self.port), "--save", ""]
        self.process = subprocess.Popen(command, cwd=self.folder, stdout=subprocess.DEVNULL)
        eventually(self._answers)
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def take_ticket(self, queue):
        """As a worker would."""
        with Connection(self.url) as connection, connection.SimpleQueue(queue) as messages:
            message = messages.get(timeout=60)
            message.ack()
            [token], *_ = message.payload
        return token

    def has_unacknowledged_messages(self):
        with Connection(self.url) as connection:
            return connection.default_channel.client.exists("unacked")

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

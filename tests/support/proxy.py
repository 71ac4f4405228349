import contextlib
import socket
import threading

from psycopg.conninfo import conninfo_to_dict, make_conninfo

SYNC = b"S\0\0\0\x04"


class CuttingProxy:
    """Stands between a server and its PostgreSQL, on loopback, and cuts a connection at COMMIT."""

    def __init__(self, database_url):
        options = conninfo_to_dict(database_url)
        self._target = f"{options['host']}/.s.PGSQL.{options['port']}"
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = make_conninfo(
            database_url, host="127.0.0.1", port=self._listener.getsockname()[1]
        )
        self.cuts = 0
        self._plan = None
        self._sockets = []

    def cut_the_commit_of(self, marker, delivered):
        """Of the transaction whose statements hold `marker`: after or before PostgreSQL gets it."""
        self._plan = (marker, delivered)

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _close(self._listener, *self._sockets)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, database = self._listener.accept()[0], socket.socket(socket.AF_UNIX)
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                if database.connect_ex(self._target):  # PostgreSQL is down
                    _close(client, database)
                    continue
                self._sockets += [client, database]
                for pair in ((client, database), (database, client)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        marked = in_transaction = False
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                # Outside a transaction, the message that ends a statement commits it.
                in_transaction = in_transaction or b"BEGIN" in data
                commits = b"COMMIT" in data if in_transaction else data.endswith(SYNC)
                in_transaction = in_transaction and not (commits or b"ROLLBACK" in data)
                if self._plan and source.family != socket.AF_UNIX:
                    marker, delivered = self._plan
                    marked = marked or marker in data
                    if marked and commits:
                        self._plan, self.cuts = None, self.cuts + 1
                        _close(source)
                        sink.sendall(data * delivered)
                        break
                sink.sendall(data)
        _close(source, sink)


def _close(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
        each.close()

import os
import shutil
import socket
import subprocess

import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tests.support.clock import eventually
from tests.support.redis import free_port

PROGRAM = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class PgBouncer:
    """A real one on loopback. Give it a TCP address: its user may not open our Unix socket."""

    def __init__(self, folder, database_url, **settings):
        if not PROGRAM:
            pytest.skip("pgbouncer is not installed.")
        self._port, self._file = free_port(), folder / "pgbouncer.ini"
        self.url = make_conninfo(database_url, host="127.0.0.1", port=self._port)
        given = conninfo_to_dict(database_url)
        target = (f"{k}={given[k]}" for k in ("host", "port", "user", "password") if k in given)
        settings |= {"listen_addr": "127.0.0.1", "listen_port": self._port, "auth_type": "any"}
        if os.geteuid() == 0:  # it will not run as root
            settings["user"] = "nobody"
        lines = ["[databases]", f"{given['dbname']} = {' '.join(target)}", "[pgbouncer]"]
        lines += ["unix_socket_dir =", *(f"{key} = {value}" for key, value in settings.items())]
        self._file.write_text("\n".join([*lines, ""]))

    def __enter__(self):
        self._process = subprocess.Popen([PROGRAM, self._file])
        eventually(self._answers)
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def _answers(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

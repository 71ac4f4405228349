"""Run by test_full_disk.py in a mount namespace of its own, where the folder is a small tmpfs."""

import errno
import os
import sys
from itertools import count
from pathlib import Path

from tests.support.cli import Cli
from tests.support.client import shell
from tests.support.clock import eventually
from tests.support.servers import ServerProcess


def fill(file, spare):
    with file.open("ab", buffering=0) as ballast:
        try:
            while True:
                ballast.write(bytes(1 << 16))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        ballast.truncate(ballast.tell() - spare)


def main(disk, elsewhere):
    (elsewhere / "data").symlink_to(disk)  # so that the server's own output has room
    with ServerProcess(elsewhere / "data", {}) as server:
        api, numbers, saved, refused = server.admin, count(), [], []
        api.apply("w", {"a": shell("echo hello")})

        def save():
            name = f"file-{next(numbers)}"
            answer = api.send("PUT", f"resources/{name}", os.urandom(1 << 20))
            assert answer.status_code in (200, 503), answer.text
            (saved if answer.status_code == 200 else refused).append(name)
            return answer.status_code == 200

        # With 12 MiB to spare it is the write-ahead log that finds no room, and PostgreSQL ends.
        for spare in (12 << 20, 0):
            assert eventually(save)
            fill(disk / "ballast", spare)
            eventually(lambda: not save())
            fill(disk / "ballast", 0)
            assert not save()
            assert api.send("GET", "/ledger/checkpoint").status_code in (200, 503)
            (disk / "ballast").unlink()

        eventually(save)
        assert [each["name"] for each in api.items("resources")] == sorted(saved)
        assert api.run("w")["state"] == "succeeded"
        assert Cli(api).json("audit", "verify")["verified"]
        print(f"{len(saved)} saved and {len(refused)} refused")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

"""A system's processes. All are started, timed, weighed and ended in the same way."""

import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import TypeVar

import psutil

PROGRAMS = Path(__file__).with_name("programs")
PATIENCE_SECONDS = 300

T = TypeVar("T")


class Service:
    def __init__(self, keeper: subprocess.Popen[bytes], log: Path) -> None:
        self._keeper, self._log = keeper, log
        self._began = time.perf_counter()
        self.seconds_to_start = float("nan")

    def await_start(self, answer: Callable[[], T | None]) -> T:
        """It has started when `answer` gets through and returns something."""

        def attempt() -> T | None:
            with suppress(ConnectionError, FileNotFoundError):
                return answer()
            return None

        result = self.until(attempt)
        self.seconds_to_start = time.perf_counter() - self._began
        self.check_loopback()
        return result

    def until(self, condition: Callable[[], T | None], every: float = 0.01) -> T:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            if self._keeper.poll() is not None:
                raise RuntimeError("The service ended.")
            if time.monotonic() > deadline:
                raise RuntimeError(f"Gave up after {PATIENCE_SECONDS} s.")
            time.sleep(every)
        return result

    def memory_mb(self) -> float:
        """PSS. PostgreSQL and the keeper are not among these processes."""
        return sum(self._of_each(lambda each: each.memory_full_info().pss)) / 1e6

    def check_loopback(self) -> None:
        for sockets in self._of_each(lambda each: each.net_connections("tcp")):
            for each in sockets:
                if not ip_address(each.laddr.ip).is_loopback:
                    raise RuntimeError(f"A socket is not on loopback: {each}")

    def last_words(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-30:])

    def _of_each(self, read: Callable[[psutil.Process], T]) -> Iterator[T]:
        for each in psutil.Process(self._keeper.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                yield read(each)


@contextmanager
def service(
    command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]
) -> Iterator[Service]:
    log = folder / "service.log"
    with (
        log.open("wb") as output,
        subprocess.Popen(  # leaving closes the keeper's input, and waits for it
            [sys.executable, "-P", PROGRAMS / "keeper.py", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=output,
            cwd=folder,
            env=environment,
            start_new_session=True,
        ) as keeper,
    ):
        assert keeper.stdout
        keeper.stdout.readline()  # the keeper's own start is not on the clock
        running = Service(keeper, log)
        try:
            yield running
            running.check_loopback()
        except Exception as error:
            error.add_note(f"The end of the service's log:\n{running.last_words()}")
            raise


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])

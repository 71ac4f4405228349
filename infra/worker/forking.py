"""The worker's side of its templates, which start the attempts of types written in Python."""

import marshal
import os
import signal
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from infra.system.processes import PROGRAM_ROOT
from infra.worker.channel import Channel
from infra.worker.process_tree import ProcessTree


def start_program(module: str, env: dict[str, str], mark: int, *arguments: str) -> Channel:
    """One of our own, in the sandbox. Its standard input is the channel's other end."""
    ours, theirs = socket.socketpair()
    code = f"import sys; sys.path.append({str(PROGRAM_ROOT)!a}); from {module} import main; main()"
    command = [sys.executable, "-I", "-u", "-X", "utf8", "-c", code, *arguments]
    with theirs:
        ProcessTree.spawn(command, env, 2, mark, input=theirs.fileno())
    return Channel(ours)


class Fork(ProcessTree):
    """An attempt's processes. It has no leader until its template has forked."""

    def __init__(self, order: bytes, schemes: list[str], log: int, mark: int) -> None:
        super().__init__(mark)
        self.mark = mark
        self.request = marshal.dumps((mark, schemes))
        self.order = _nameless_file()
        self.order.write(order)
        self.order.flush()
        self.log = log

    def signal(self, number: int) -> None:
        if self.leader is None:
            self.call_off()
        super().signal(number)

    def call_off(self) -> None:
        """A process that has not read its order yet finds none, and one that has is marked."""
        if not self.order.closed:
            self.order.truncate(0)
            self.order.close()
        if self.exit_code is None:
            self.exit_code = -signal.SIGKILL


class Template:
    """One request is under way at a time, so sending never blocks."""

    def __init__(self, module: str, env: dict[str, str], mark: int) -> None:
        self.channel = start_program("infra.worker.template", env, mark, module)
        self._waiting: list[Fork] = []
        self._asked: Fork | None = None
        self._running: dict[int, Fork] = {}

    def start(self, fork: Fork) -> None:
        self._waiting.append(fork)
        self._ask()

    def receive(self) -> bool:
        """Whether it is still there."""
        messages = self.channel.receive()
        for message in messages or ():
            match message:
                case ("forked", _, pid) if self._asked:
                    self._forked(self._asked, pid)
                case ("exited", mark, code) if mark in self._running:
                    self._running.pop(mark).exit_code = code
        if messages is None:
            self._give_up()
        return messages is not None

    def _ask(self) -> None:
        while self._waiting and self._asked is None:
            if not (fork := self._waiting.pop(0)).order.closed:
                self._asked = fork
                with suppress(ConnectionError):  # `receive` is about to report it
                    descriptors = [fork.order.fileno(), fork.log]
                    socket.send_fds(self.channel.socket, [fork.request], descriptors)

    def _forked(self, fork: Fork, pid: int) -> None:
        if fork.order.closed:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
        else:
            fork.order.close()
            fork.leader, self._running[fork.mark] = pid, fork
        self._asked = None
        self._ask()

    def _give_up(self) -> None:
        """Nobody is left to tell how its attempts end, so they end with it."""
        self.channel.socket.close()
        for fork in filter(None, (*self._waiting, self._asked, *self._running.values())):
            fork.call_off()
            fork.signal(signal.SIGKILL)


class Templates:
    """One for each running half, from its first use on."""

    def __init__(self, marks: Iterator[int]) -> None:
        self._marks = marks
        self._by_module: dict[str, Template] = {}

    def of(self, module: str) -> Template:
        if module not in self._by_module:
            self._by_module[module] = Template(module, dict(os.environ), next(self._marks))
        return self._by_module[module]

    def sockets(self) -> list[socket.socket]:
        return [template.channel.socket for template in self._by_module.values()]

    def receive(self, ready: dict[int, int]) -> None:
        for module, template in list(self._by_module.items()):
            if template.channel.socket.fileno() in ready and not template.receive():
                del self._by_module[module]


def _nameless_file() -> BinaryIO:
    """An order holds secrets, so on Linux it never reaches a disk."""
    if sys.platform == "linux":
        return os.fdopen(os.memfd_create("order"), "wb")
    return tempfile.TemporaryFile()

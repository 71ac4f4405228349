"""Group commit: whatever queues up during one transaction goes into the next, with no timer."""

import asyncio
from collections import deque
from typing import Any

from domain.kernel.errors import Unavailable
from infra.ledger import fibers
from infra.ledger.batch import Command, Done, T
from infra.ledger.signals import Signals
from infra.ledger.writer import Writer

MOST_COMMANDS_A_COMMIT = 256
MOST_COMMANDS_WAITING = 10_000


class Bus:
    def __init__(self, writer: Writer, signals: Signals) -> None:
        self._writer = writer
        self._signals = signals
        self._waiting: deque[tuple[Command[Any], asyncio.Future[Done[Any]]]] = deque()
        self._draining: asyncio.Task[None] | None = None

    def submit(self, command: Command[T]) -> asyncio.Future[Done[T]]:
        """Resolves once the command is durable. Commands are decided in the order submitted."""
        if len(self._waiting) >= MOST_COMMANDS_WAITING:
            raise Unavailable("Too many commands are waiting. Try again soon.")
        answer: asyncio.Future[Done[T]] = asyncio.get_running_loop().create_future()
        self._waiting.append((command, answer))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return answer

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._writer.close()

    async def _drain(self) -> None:
        while self._waiting:
            size = min(len(self._waiting), MOST_COMMANDS_A_COMMIT)
            commands, answers = zip(*(self._waiting.popleft() for _ in range(size)), strict=True)
            commit = await fibers.run(self._writer.commit, commands)
            for answer, outcome in zip(answers, commit.outcomes, strict=True):
                if answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    answer.set_exception(outcome)
                else:
                    answer.set_result(outcome)
            self._signals.publish(commit.head, commit.topics)

"""Group commit: whatever queues up during one transaction goes into the next, with no timer.

The slices of backfills and fan-outs alternate with those groups, each in a commit of its own.
"""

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

_Submitted = tuple[Command[Any], asyncio.Future[Done[Any]]]


class Bus:
    def __init__(self, writer: Writer, signals: Signals) -> None:
        self._writer = writer
        self._signals = signals
        self._waiting: deque[_Submitted] = deque()
        self._slices: deque[_Submitted] = deque()
        self._draining: asyncio.Task[None] | None = None
        self.between_slices = asyncio.Event()  # set while no slice is being committed
        self.between_slices.set()

    def submit(self, command: Command[T]) -> asyncio.Future[Done[T]]:
        """Resolves once the command is durable. All but slices are decided in this order."""
        if len(self._waiting) >= MOST_COMMANDS_WAITING:
            raise Unavailable("Too many commands are waiting. Try again soon.")
        answer: asyncio.Future[Done[T]] = asyncio.get_running_loop().create_future()
        is_alone = command.is_slice or command.recovery
        (self._slices if is_alone else self._waiting).append((command, answer))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return answer

    async def close(self) -> None:
        if self._draining:
            await self._draining
        self._writer.close()

    async def _drain(self) -> None:
        while self._waiting or self._slices:
            if size := min(len(self._waiting), MOST_COMMANDS_A_COMMIT):
                await self._commit([self._waiting.popleft() for _ in range(size)])
            if self._slices:
                await self._commit_a_slice()

    async def _commit_a_slice(self) -> None:
        self.between_slices.clear()
        try:
            await self._commit([self._slices.popleft()])
        finally:
            self.between_slices.set()
        await asyncio.sleep(0)  # so that those who waited for the slice join the next commit

    async def _commit(self, batch: list[_Submitted]) -> None:
        commands, answers = zip(*batch, strict=True)
        commit = await fibers.run(self._writer.commit, commands)
        for answer, outcome in zip(answers, commit.outcomes, strict=True):
            if answer.cancelled():
                continue
            if isinstance(outcome, Exception):
                answer.set_exception(outcome)
            else:
                answer.set_result(outcome)
        self._signals.publish(commit.head, commit.topics)

"""Carrying out erasures, and those that a project's retention asks for."""

import asyncio
import contextvars
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from commands.work import Work
from domain.access.actors import SYSTEM
from domain.erasures.erasure import ERASING, LAST_ERASED, Erasure
from domain.instances.instance import Instance
from domain.kernel.durations import parse_duration
from domain.kernel.remembering import forget_all
from domain.projects.project import RETAINING, RETENTIONS, Project
from domain.reader import Reader
from infra.background.service import Service
from infra.erasure.erasing import Eraser
from infra.erasure.expiring import expire
from infra.erasure.purging import alone
from infra.ledger.batch import Command
from infra.reactors.subscribers.broadcast import Broadcast
from infra.server.services import Services

WHILE_WAITING = 1.0
CHECKS_A_RETENTION = 10
SOONEST_CHECK, LATEST_CHECK = timedelta(seconds=1), timedelta(hours=1)

Retention = tuple[str, str, str]  # a project, a setting and its duration


class _Stopped(Exception):
    pass


class Erasures(Service):
    """Every server runs it, to drop what it has cached. One at a time does the erasing."""

    topics = (ERASING.name, LAST_ERASED.name, RETAINING.name)

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._last_erased: str | None = None
        self._awaited: dict[str, list[str]] = {}  # by erasure, the instances that it waits for
        self._checked_at: dict[Retention, datetime] = {}
        self._working: asyncio.Task[Any] | None = None
        self._is_over = False

    async def run_once(self) -> float | None:
        reads = self.services.reads
        last, erasures, retentions = await reads.with_reader(SYSTEM, self._work_to_do)
        if last != self._last_erased:
            await self._drop_caches()
            self._last_erased = last
        for erasure in erasures:
            self._awaited[erasure.id] = await self._alone(
                partial(Eraser.carry_out, erasure=erasure)
            )
        self._awaited = {id: running for id, running in self._awaited.items() if running}
        pauses = [WHILE_WAITING] if self._awaited else []
        return min([*pauses, *[await self._expire(each) for each in retentions]], default=None)

    async def stop(self) -> None:
        self._is_over = True
        if self._working:
            await asyncio.gather(self._working, return_exceptions=True)

    def _work_to_do(self, reader: Reader) -> tuple[str | None, list[Erasure], list[Retention]]:
        def is_held_up(erasure: Erasure) -> bool:
            awaited = reader.load_all(Instance, self._awaited.get(erasure.id, ()))
            return any(instance.state == "running" for instance in awaited)

        erasures = reader.load_all(Erasure, reader.scan(ERASING))
        retentions = [
            (project.name, setting, kept_for)
            for project in reader.load_all(Project, reader.scan(RETAINING))
            for setting in RETENTIONS
            if (kept_for := getattr(project, setting))
        ]
        return reader.find(LAST_ERASED), [e for e in erasures if not is_held_up(e)], retentions

    async def _expire(self, retention: Retention) -> float:
        """If it is due. Returns the seconds until it is next."""
        project, setting, kept_for = retention
        now, last = self.services.reads.now(), self._checked_at.get(retention)
        pause = min(max(parse_duration(kept_for) / CHECKS_A_RETENTION, SOONEST_CHECK), LATEST_CHECK)
        if last and last <= now < last + pause:
            return (last + pause - now).total_seconds()
        if self.services.reads.watchdog.outage:  # the clock may be wrong
            return WHILE_WAITING
        if await self._alone(partial(expire, project=project, setting=setting, kept_for=kept_for)):
            return 0
        self._checked_at[retention] = now
        return pause.total_seconds()

    async def _drop_caches(self) -> None:
        Broadcast.of(self.services).forget()
        forget_all()
        await self._submit(lambda work: None)  # the writer drops its own when it next looks

    async def _alone(self, act: Callable[[Eraser], Any]) -> Any:
        loop, reads = asyncio.get_running_loop(), self.services.reads

        def submit(handle: Callable[[Work], Any], reason: str | None = None) -> Any:
            # In a context of its own, or the writer would find this thread's connection.
            soon = partial(asyncio.run_coroutine_threadsafe, self._submit(handle, reason), loop)
            return contextvars.Context().run(soon).result()

        def in_thread() -> Any:
            with alone(reads.ledger) as connection:
                return act(Eraser(connection, reads, submit, self._go_on))

        self._working = asyncio.create_task(asyncio.to_thread(in_thread))
        return await asyncio.shield(self._working)

    async def _submit(self, handle: Callable[[Work], Any], reason: str | None = None) -> Any:
        return (await self.services.bus.submit(Command(SYSTEM, handle, reason))).value

    def _go_on(self) -> None:
        if self._is_over:
            raise _Stopped

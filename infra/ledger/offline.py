"""A ledger that starts empty and is never stored, so that commands can run with no database."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any, cast

from domain.access.actors import SYSTEM
from domain.kernel.errors import Problem
from domain.kernel.indexes import Index
from domain.reader import Check
from infra.ledger.application import FactMapper, Ledger
from infra.ledger.committed import Committed, Page
from infra.ledger.unit_of_work import UnitOfWork


class _Nothing(Committed):
    def __init__(self) -> None:
        empty = SimpleNamespace(mapper=FactMapper("/offline"), streams=dict.fromkeys)
        super().__init__(cast(Ledger, empty))

    def attachment(self, key: str) -> None:
        return None

    def keep_alive(self) -> None:
        pass

    def _fetch(self, index: Index[Any], keys: list[str], start: str) -> dict[str, Page]:
        return {key: Page() for key in keys}


class OfflineWork(UnitOfWork):
    """It holds no lock, so it runs checks at once. Only the problems that `count` are told."""

    def __init__(self, count: Callable[[Problem], bool]) -> None:
        super().__init__(_Nothing(), head=0, now=datetime.now(UTC))
        self.begin_command(SYSTEM, reason=None)
        self._count = count

    def checked(self, found: Iterable[Problem | Check]) -> list[Problem]:
        lists = ([each] if isinstance(each, Problem) else each.problems(self) for each in found)
        return [problem for problems in lists for problem in problems if self._count(problem)]

    def foresee(self, checks: Iterable[Check]) -> None:
        pass

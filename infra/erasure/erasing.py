"""Taking an erasure from its approval to its end.

It searches again, since copies may have been made while it waited, and then erases from the newest
event to the oldest. Whatever a crash leaves can therefore still be found from what precedes it.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from commands.erasures.erasing import advance
from domain.access.actors import SYSTEM
from domain.erasures.erasure import (
    MOST_LISTED,
    Erasure,
    ErasureCompleted,
    ErasureEnded,
    ErasureFailed,
    ErasureOrdered,
    NotErased,
    Target,
    clues_key,
)
from domain.erasures.finders import Containing
from domain.erasures.finding import Finder, Finding
from domain.erasures.naming import live_among, require_none_live, running_among
from domain.kernel.aggregates import Aggregate
from domain.kernel.errors import Conflict
from domain.reader import Reader
from infra.erasure import searching
from infra.erasure.purging import purge, purge_all, purge_receipts, referred_to, tidy_up
from infra.erasure.searching import Search
from infra.ledger.reading import Reads
from projections.tables import Connection

T = TypeVar("T")

EVENTS_AN_ORDER = 200
VALUES_AN_ORDER = 20_000

_NO_CLUE = (
    "The places where the text was found have lost it since, and it is recorded nowhere else. "
    "Ask again, so that any other copies are erased."
)


@dataclass(frozen=True)
class Eraser:
    """For one who is `purging.alone`."""

    connection: Connection
    reads: Reads
    submit: Callable[..., Any]
    """It takes a handler and perhaps a reason, and waits for the commit."""
    go_on: Callable[[], None]
    """It raises when the server stops."""

    def ask(self, question: Callable[[Reader], T]) -> T:
        with self.reads.reader(self.connection, SYSTEM) as reader:
            return question(reader)

    def carry_out(self, erasure: Erasure) -> list[str]:
        """Returns the running instances that it has to wait for, if any."""
        purge_all(self.connection, erasure.id)
        if erasure.selector in ("age", "restore"):
            self.end(erasure, ErasureCompleted())
            return []
        try:
            search = self.ask(lambda reader: searching.again(self.connection, reader, erasure))
            if search is None:
                self._end_without_a_clue(erasure)
                return []
            search.catch_up(self.go_on)
            self.ask(partial(require_none_live, finder=search.finder))
        except Conflict as conflict:
            self.end(erasure, ErasureFailed(message=str(conflict)))
            return []
        if running := self._running(search.finder):
            return [instance.id for instance in running]
        self._erase_all(erasure, search)
        return []

    def order(self, erasure: Erasure, findings: Sequence[Finding], searched_to: int) -> None:
        versioned = {id.rpartition("@")[0] for id in erasure.named}  # their texts are read again
        ordered = sorted(findings, key=lambda each: (each.subject in versioned, -each.position))
        last_uses = {digest: each.position for each in ordered for digest in each.files}
        positions = {each.position for each in findings}
        for digest in referred_to(self.connection, last_uses, 0, searched_to, but=positions):
            del last_uses[digest]
        for some in _slices(ordered):
            self.go_on()
            order = _order_of(erasure, some, last_uses, searched_to)
            self.submit(partial(advance, id=erasure.id, event=order))
            purge(self.connection, erasure.id, order)

    def end(self, erasure: Erasure, event: ErasureEnded) -> None:
        if erasure.selector != "age":
            tidy_up(self.connection, erasure)
        self.submit(partial(advance, id=erasure.id, event=event))

    def _erase_all(self, erasure: Erasure, search: Search) -> None:
        """Until no copy has been made meanwhile. One that is in use by then is listed."""
        finder, in_use = search.finder, dict[str, NotErased]()
        while findings := [each for each in finder.findings if each.subject not in in_use]:
            self.order(erasure, findings, search.position)
            finder.findings.clear()
            search.catch_up(self.go_on)
            live = self.ask(partial(live_among, finder=finder))
            in_use |= _in_use(live, "live", search.position)
            in_use |= _in_use(self._running(finder), "running", search.position)
        if isinstance(finder, Containing):
            purge_receipts(self.connection, finder)
        self.end(
            erasure,
            ErasureCompleted(
                not_erased=(*in_use.values(), *finder.not_erased)[:MOST_LISTED],
                not_erased_count=len(in_use) + finder.not_erased_count,
            ),
        )

    def _end_without_a_clue(self, erasure: Erasure) -> None:
        """If it has ordered anything, it erased its last clue just before a crash."""
        has_clues = self.ask(lambda reader: reader.attachment(clues_key(erasure.id)))
        completed = ErasureCompleted(
            not_erased=erasure.not_erased, not_erased_count=erasure.counts.not_erased
        )
        is_done = erasure.orders and has_clues
        self.end(erasure, completed if is_done else ErasureFailed(message=_NO_CLUE))

    def _running(self, finder: Finder) -> Sequence[Aggregate]:
        return self.ask(lambda reader: list(running_among(reader, finder)))


def _in_use(states: Sequence[Aggregate], cause: Any, position: int) -> dict[str, NotErased]:
    return {
        each.id: NotErased(
            position=position, subject=each.id, type=each.stream_kind, fields=(), cause=cause
        )
        for each in states
    }


def _slices(findings: Sequence[Finding]) -> Iterator[list[Finding]]:
    some, values = list[Finding](), 0
    for finding in findings:
        if len(some) == EVENTS_AN_ORDER or values >= VALUES_AN_ORDER:
            yield some
            some, values = [], 0
        some.append(finding)
        values += len(finding.values)
    if some:
        yield some


def _order_of(
    erasure: Erasure, findings: Sequence[Finding], last_uses: dict[str, int], searched_to: int
) -> ErasureOrdered:
    targets, files = [], []
    for each in reversed(findings):
        going = {d: number for d, number in each.files.items() if last_uses.get(d) == each.position}
        files += [digest for digest, number in going.items() if number is None]
        numbers = tuple(number for number in going.values() if number is not None)
        if each.values or each.report:
            targets.append(
                Target(
                    position=each.position,
                    subject=each.subject,
                    values=each.values,
                    files=numbers or None,
                )
            )
    logs = tuple(each.log for each in findings if each.log)
    return ErasureOrdered(
        by=erasure.by, events=tuple(targets), logs=logs, files=tuple(files), searched_to=searched_to
    )

"""Showing a finder the ledger. It takes no lock, and holds no snapshot between two reads."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import orjson

from domain.erasures.erasure import Erasure, clues_key
from domain.erasures.finders import Clue, Containing, Named
from domain.erasures.finding import Finder, Report, Seen
from domain.erasures.naming import began_at, versions_of
from domain.reader import Reader
from domain.resources.resource import blob_key
from infra.server.progress import last_report
from projections.events import last_position, lines_at, lines_between
from projections.log_chunks import chunks_of
from projections.tables import Connection

EVENTS_A_SLICE = 5000


class StoredContents(NamedTuple):
    connection: Connection

    def log(self, instance: str, attempt: int) -> Iterator[bytes]:
        return chunks_of(self.connection, instance, attempt)

    def file(self, digest: str) -> list[bytes]:
        query = "SELECT content FROM attachments WHERE key = %s"
        rows = self.connection.execute(query, [blob_key(digest)], binary=True)
        return [row["content"] for row in rows]

    def report(self, instance: str) -> Report | None:
        row = last_report(self.connection, instance)
        return Report(int(row["reported_at"].timestamp() * 1e6), row["report"]) if row else None


class Search:
    """A finder, and how far along the ledger it has got."""

    def __init__(self, connection: Connection, finder: Finder, after: int = 0) -> None:
        self.finder, self.position = finder, after
        self._connection = connection

    def catch_up(self, go_on: Callable[[], None] = lambda: None) -> None:
        """`go_on` is called before each slice, and may raise to stop it."""
        head = last_position(self._connection)
        own = b'"project":%b' % orjson.dumps(self.finder.projects[0])
        while self.position < head:
            go_on()
            last = min(head, self.position + EVENTS_A_SLICE)
            for _, line in lines_between(self._connection, self.position, last):
                if own in line or None in self.finder.projects:
                    self.finder.see(line)
            self.position = last


def for_text(
    connection: Connection, project: str, text: str, with_installation: bool, after: int = 0
) -> Search:
    finder = Containing(project, StoredContents(connection), text)
    finder.projects += [None] * with_installation
    return Search(connection, finder, after)


def for_names(connection: Connection, reader: Reader, project: str, named: Sequence[str]) -> Search:
    streams = [id for id in named if "@" not in id]
    versions = versions_of(reader, [id for id in named if "@" in id])
    finder = Named(project, StoredContents(connection), streams, versions)
    return Search(connection, finder, 0 if versions else began_at(reader, streams) - 1)


def stored_clues(finder: Finder) -> bytes | None:
    return orjson.dumps(finder.clues, default=list) if isinstance(finder, Containing) else None


def again(connection: Connection, reader: Reader, erasure: Erasure) -> Search | None:
    """The search that it was requested with. None if no clue to its text is left."""
    if erasure.selector == "named":
        return for_names(connection, reader, erasure.project, erasure.named)
    clues = (Clue(*each) for each in orjson.loads(reader.attachment(clues_key(erasure.id)) or "[]"))
    if (text := next(filter(None, _texts(connection, clues)), None)) is None:
        return None
    first = min(each.position for each in (*erasure.found, *erasure.not_erased))
    return for_text(connection, erasure.project, text, bool(erasure.with_installation), first - 1)


def _texts(connection: Connection, clues: Iterable[Clue]) -> Iterator[str | None]:
    for clue in clues:
        for _, line in lines_at(connection, [clue.position]):
            yield clue.text(Seen(line), StoredContents(connection))

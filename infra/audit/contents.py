"""Reading the logs and blobs that events refer to."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from itertools import accumulate, chain
from operator import itemgetter

import orjson

from domain.audit.absences import Absences
from domain.audit.contents import Content, contents_of
from domain.kernel.errors import Conflict
from domain.resources.resource import blob_key
from infra.ledger.reading import Share
from projections.events import scan
from projections.log_chunks import Chunk, chunks_in, packed_chunks
from projections.tables import Connection, Row

BYTES_A_READ = 4 << 20

Piece = tuple[int, int]  # the number of a content in a list, and where in it the piece starts

_PIECES = """
    json_to_recordset(%s::json) AS wanted(n int, subject text, attempt int, key text, start bigint),
    LATERAL (
        (SELECT start, content, sizes FROM log_chunks
         WHERE instance = wanted.subject AND attempt = wanted.attempt {})
        UNION ALL SELECT 0::bigint, content, NULL FROM attachments WHERE key = wanted.key
    ) piece ORDER BY n, piece.start
"""


class Overtaken(Conflict):
    """A log was erased or pruned between two of its portions. Half would look like a forgery."""

    def __init__(self, content: Content) -> None:
        super().__init__(content.problem("went while it was being read. Try again"))


def contents_between(connection: Connection, after: int, last: int) -> list[Content]:
    references = [b'digest":"', b'"log_hash":"']
    return referred_to(line.envelope for line in scan(connection, references, after, last))


def referred_to(envelopes: Iterable[bytes]) -> list[Content]:
    return list(chain.from_iterable(map(contents_of, envelopes)))


def portions(connection: Connection, contents: list[Content]) -> list[list[Piece]]:
    """Their pieces in order, in groups that fit in memory however long a log is."""
    sizes = "coalesce(sizes, ARRAY[length(content)]) AS sizes"
    query = f"SELECT n, piece.start, {sizes} FROM {_PIECES.format('')}"
    groups: list[list[Piece]] = []
    room = 0
    every = range(len(contents))
    rows = connection.execute(query, [_wanted(contents, ((n, 0) for n in every))]).fetchall()
    rows += (
        {"n": n, "start": start, "sizes": [len(content)]}
        for n, (start, content) in _packed(connection, contents, {*every} - {r["n"] for r in rows})
    )
    for row in sorted(rows, key=itemgetter("n", "start")):
        starts = accumulate(row["sizes"], initial=row["start"])
        for start, size in zip(starts, row["sizes"], strict=False):
            if size > room or not groups:
                groups.append([])
                room = BYTES_A_READ
            groups[-1].append((row["n"], start))
            room -= size
    return groups


def read_portion(
    connection: Connection, contents: list[Content], portion: list[Piece]
) -> list[Row]:
    """The `n`, `start` and `content` of each piece, which may have been archived since."""
    holding = _PIECES.format("AND start <= wanted.start ORDER BY start DESC LIMIT 1")
    query = f"SELECT DISTINCT ON (n, piece.start) n, piece.* FROM {holding}"
    rows, wanted = connection.execute(query, [_wanted(contents, portion)], binary=True), {*portion}
    chunks = [(row["n"], chunk) for row in rows for chunk in chunks_in(row)]
    chunks += _packed(connection, contents, {n for n, _ in portion} - {n for n, _ in chunks})
    return [
        {"n": n, "start": start, "content": content}
        for n, (start, content) in sorted(chunks)
        if (n, start) in wanted
    ]


def _packed(
    connection: Connection, contents: list[Content], numbers: Iterable[int]
) -> list[tuple[int, Chunk]]:
    logs = {n: (each.subject, each.attempt) for n in numbers if (each := contents[n]).attempt}
    found = packed_chunks(connection, logs.values())
    return [(n, chunk) for n, log in logs.items() for chunk in found.get(log, ())]


async def records(reads: Share, contents: list[Content]) -> AsyncIterator[bytes]:
    """As the lines of an export or an evidence pack."""
    if not (stored := [content for content in contents if not content.is_empty_log]):
        return

    begun: set[int] = set()

    def lines(connection: Connection, portion: list[Piece]) -> bytes:
        rows = read_portion(connection, stored, portion)
        if (n := portion[0][0]) in begun and not (rows and rows[0]["n"] == n):
            raise Overtaken(stored[n])
        begun.update(row["n"] for row in rows)
        return b"".join(stored[row["n"]].record(row["content"]) for row in rows)

    for portion in await reads.run(partial(portions, contents=stored)):
        yield await reads.run(partial(lines, portion=portion))


def require_intact(connection: Connection, contents: list[Content], absences: Absences) -> None:
    groups = portions(connection, contents)
    rows = chain.from_iterable(read_portion(connection, contents, group) for group in groups)
    ahead, due = next(rows, None), Counter(n for group in groups for n, _ in group)

    def pieces(n: int) -> Iterator[bytes]:
        nonlocal ahead
        offset = 0
        while ahead and ahead["n"] == n:
            # A log is served by its offsets, so a piece that was moved is a change too.
            yield ahead["content"] if ahead["start"] == offset else b"moved"
            offset += len(ahead["content"])
            ahead = next(rows, None)
            due[n] -= 1
        if due[n]:
            raise Overtaken(contents[n])

    for n, content in enumerate(contents):
        try:
            absences.check(content, pieces(n))
        except Overtaken:
            absences.lack(content)


def _wanted(contents: list[Content], pieces: Iterable[Piece]) -> str:
    def place(content: Content) -> dict[str, object]:
        if content.attempt:
            return {"subject": content.subject, "attempt": content.attempt}
        return {"key": blob_key(content.digest)}

    return orjson.dumps([{"n": n, "start": at, **place(contents[n])} for n, at in pieces]).decode()

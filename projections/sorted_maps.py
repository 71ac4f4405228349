"""A sorted map of texts, kept in a table as compressed chunks whose keys do not overlap.

It serves as a B-tree would, in a twentieth of the room: neighbouring entries are much alike, and
PostgreSQL's own cost of a row and of an index entry is paid once for a chunk.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import orjson
import zstandard

from projections.tables import ID, Connection

Entry = tuple[str, str]

HIGHEST = "\U0010ffff"
CHUNK_CHARACTERS = 48_000
SMALL_CHUNK_CHARACTERS = 6_000
MOST_CHUNKS_A_READ = 32
KEYS_A_WALK = 200  # PostgreSQL goes along an array of texts to reach each element

# Entries differ in ids and times, where short matches cost more than they save.
_COMPRESSION = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_LAZY2,
    min_match=7,
    search_log=4,
    compression_level=6,
    write_content_size=True,
)

_TEXTS = f"SELECT value::{ID} AS key FROM json_array_elements_text(%(keys)s::json)"
_SPANS = f"""SELECT n - 1 AS n, (span ->> 0)::{ID} AS low, (span ->> 1)::{ID} AS high
             FROM json_array_elements(%(spans)s::json) WITH ORDINALITY given(span, n)"""


class Span(NamedTuple):
    """The keys from `low` up to, but without, `high`."""

    low: str = ""
    high: str = HIGHEST

    def under(self, prefix: str) -> "Span":
        return Span(prefix + self.low, prefix + self.high)

    def within(self, other: "Span") -> "Span":
        return Span(max(self.low, other.low), min(self.high, other.high))


EVERYTHING = Span()


class _Chunk(NamedTuple):
    keys: list[str]
    values: list[str]

    @classmethod
    def of(cls, content: bytes) -> "_Chunk":
        texts = zstandard.decompress(content).decode().split("\0")
        return cls(texts[: len(texts) // 2], texts[len(texts) // 2 :])

    def content(self) -> bytes:
        """No text that PostgreSQL has held contains a NUL."""
        compressor = zstandard.ZstdCompressor(compression_params=_COMPRESSION)
        return compressor.compress("\0".join(chain(*self)).encode())

    def part(self, span: Span) -> list[Entry]:
        start, end = (bisect_left(self.keys, edge) for edge in span)
        return list(zip(self.keys[start:end], self.values[start:end], strict=True))

    def put(self, key: str, value: str | None) -> None:
        at = bisect_left(self.keys, key)
        if at < len(self.keys) and self.keys[at] == key:
            del self.keys[at], self.values[at]
        if value is not None:
            self.keys.insert(at, key)
            self.values.insert(at, value)

    def divided(self, characters: int) -> Iterator["_Chunk"]:
        """Into chunks of about one size, so that each has room to grow."""
        count, size = len(self.keys), sum(map(len, chain(*self)))
        parts = min(count, size // characters + 1)
        for n in range(parts):
            some = slice(count * n // parts, count * (n + 1) // parts)
            yield _Chunk(self.keys[some], self.values[some])


def create_sql(table: str) -> str:
    """A table can hold several maps. The planner's samples of it could outlast an erasure."""
    return f"""
        CREATE TABLE {table} (
            map {ID}, first {ID}, last {ID}, entries integer, content bytea,
            PRIMARY KEY (map, first), UNIQUE (map, last)
        ) WITH (toast_tuple_target = 512);
        ALTER TABLE {table} ALTER content SET STORAGE EXTERNAL, ALTER content SET STATISTICS 0
    """


class SortedMap(NamedTuple):
    table: str
    name: str
    is_scattered: bool = False
    """Keys are read or written far apart. Each then costs a chunk, so those are small."""

    def get(self, connection: Connection, keys: Collection[str]) -> dict[str, str]:
        query = f"""
            SELECT content, keys FROM (
                SELECT last, json_agg(key) AS keys FROM ({_TEXTS}) wanted, LATERAL (
                    SELECT first, last FROM {self._chunks} AND last >= key ORDER BY last LIMIT 1
                ) chunk WHERE first <= key GROUP BY last
            ) found, LATERAL (SELECT content FROM {self._chunks} AND last = found.last OFFSET 0) one
        """
        found = {}
        for row in connection.execute(query, {"keys": _json(keys)}, binary=True) if keys else ():
            chunk = _Chunk.of(row["content"])
            for key in row["keys"]:
                if chunk.keys[at := bisect_left(chunk.keys, key)] == key:
                    found[key] = chunk.values[at]
        return found

    def scans(
        self, connection: Connection, spans: Sequence[Span], descending: bool = False
    ) -> dict[int, Iterator[Entry]]:
        """The entries of each span that has any, by its index. One query starts them all."""
        reached, order, begun = _way(descending, "low", "high")
        query = f"""
            SELECT content, spans FROM (
                SELECT last, json_agg(n) AS spans FROM ({_SPANS}) spans, LATERAL (
                    SELECT first, last FROM {self._chunks} AND {reached} ORDER BY {order} LIMIT 1
                ) chunk WHERE {begun} AND low < high GROUP BY last
            ) found, LATERAL (SELECT content FROM {self._chunks} AND last = found.last OFFSET 0) one
        """
        found: dict[int, Iterator[Entry]] = {}
        for row in connection.execute(query, {"spans": _json(spans)}, binary=True) if spans else ():
            chunk = _Chunk.of(row["content"])
            for n in row["spans"]:
                if part := chunk.part(spans[n]):
                    rest = self._onward(
                        connection, _beyond(chunk, spans[n], descending), descending
                    )
                    found[n] = chain(reversed(part) if descending else part, rest)
        return found

    def scan(
        self, connection: Connection, span: Span = EVERYTHING, descending: bool = False
    ) -> Iterator[Entry]:
        return self._onward(connection, span, descending)

    def counts(self, connection: Connection, spans: Sequence[Span]) -> list[int]:
        """Only the chunks at a span's ends are opened."""
        query = f"""
            SELECT n, sum(entries) AS entries,
                CASE WHEN first < low OR last >= high THEN content END AS content
            FROM ({_SPANS}) spans, LATERAL (
                SELECT * FROM {self._chunks} AND first < high AND first >= coalesce((
                    SELECT first FROM {self._chunks} AND last >= low ORDER BY last LIMIT 1
                ), high) OFFSET 0
            ) chunk GROUP BY 1, 3
        """
        counts = [0] * len(spans)
        for row in connection.execute(query, {"spans": _json(spans)}, binary=True):
            n, content = row["n"], row["content"]
            counts[n] += len(_Chunk.of(content).part(spans[n])) if content else row["entries"]
        return counts

    def last_key_sql(self) -> str:
        return f"(SELECT max(last) FROM {self._chunks})"

    def update(self, connection: Connection, changes: Mapping[str, str | None]) -> None:
        """None takes an entry away. The caller keeps other writers out."""
        keys = sorted(changes)
        taken = self._take(connection, keys)
        starts = [0, *(bisect_left(keys, chunk.keys[0]) for chunk in taken[1:]), len(keys)]
        rows, characters = [], SMALL_CHUNK_CHARACTERS if self.is_scattered else CHUNK_CHARACTERS
        for chunk, (start, end) in zip(taken, pairwise(starts), strict=True):
            for key in keys[start:end]:
                chunk.put(key, changes[key])
            for part in chunk.divided(characters):
                rows.append((part.keys[0], part.keys[-1], len(part.keys), part.content()))
        putting = f"""INSERT INTO {self.table} SELECT '{self.name}', *
                      FROM unnest(%b::text[], %b::text[], %b::integer[], %b::bytea[])"""
        if rows:
            connection.execute(putting, list(map(list, zip(*rows, strict=True))))

    def checked(self, connection: Connection) -> Iterator[Entry]:
        """Every entry. Raises `ValueError` at a chunk that a look-up would misread."""
        query = f"""SELECT * FROM {self._chunks} AND (first > %(after)s OR %(after)s = '')
                    ORDER BY first LIMIT {MOST_CHUNKS_A_READ}"""
        after = end = ""
        while rows := connection.execute(query, {"after": after}, binary=True).fetchall():
            for row in rows:
                try:
                    keys, values = _Chunk.of(row["content"] or b"")
                except zstandard.ZstdError as error:
                    raise ValueError(error) from None
                said = [row["first"]], [row["last"]], row["entries"]
                if said != (keys[:1], keys[-1:], len(keys)) or keys != sorted({*keys} - {end}):
                    raise ValueError("a chunk's keys are not what its row says")
                if keys[0] < end:
                    raise ValueError("two chunks overlap")
                after, end = keys[0], keys[-1]
                yield from zip(keys, values, strict=True)

    @property
    def _chunks(self) -> str:
        return f"{self.table} WHERE map = '{self.name}'"

    def _take(self, connection: Connection, keys: Sequence[str]) -> list[_Chunk]:
        """Delete the chunks that these sorted keys fall in. Most keys share one, so a walk goes
        from a chunk to the last key before it, and looks up no other.
        """
        statement = f"""
            DELETE FROM {self._chunks} AND first = ANY(ARRAY(
                SELECT DISTINCT start FROM json_array_elements(%s::json) part, LATERAL (
                    SELECT ARRAY(SELECT json_array_elements_text(part)) COLLATE "C" OFFSET 0
                ) given(keys), LATERAL (
                    WITH RECURSIVE walk(start) AS (
                        SELECT '{HIGHEST}'::{ID}
                        UNION
                        SELECT coalesce(
                            (SELECT max(first) FROM {self._chunks} AND first <= key),
                            (SELECT min(first) FROM {self._chunks})
                        ) FROM walk, width_bucket(start, keys) n, LATERAL (
                            SELECT keys[n - (keys[n] = start)::integer] OFFSET 0
                        ) earlier(key) WHERE key IS NOT NULL
                    ) TABLE walk
                ) starts
            )) RETURNING content
        """
        parts = [keys[at : at + KEYS_A_WALK] for at in range(0, len(keys), KEYS_A_WALK)]
        rows = connection.execute(statement, [orjson.dumps(parts).decode()], binary=True)
        return sorted(_Chunk.of(row["content"]) for row in rows) or [_Chunk([], [])]

    def _onward(self, connection: Connection, span: Span, descending: bool) -> Iterator[Entry]:
        """It reads more chunks at a time the further it is followed."""
        reached, order, begun = _way(descending, "%(low)s", "%(high)s")
        query = f"""
            SELECT content FROM (
                SELECT * FROM {self._chunks} AND {reached} ORDER BY {order} LIMIT %(most)s
            ) chunks WHERE {begun} ORDER BY {order}
        """
        most = 1
        while span.low < span.high:
            rows = connection.execute(query, span._asdict() | {"most": most}, binary=True)
            for row in rows:
                part = (chunk := _Chunk.of(row["content"])).part(span)
                yield from reversed(part) if descending else part
                span = _beyond(chunk, span, descending)
            if rows.rowcount < most:
                return
            most = min(2 * most, MOST_CHUNKS_A_READ)


def _way(descending: bool, low: str, high: str) -> tuple[str, str, str]:
    """For a walk along a span: where its chunks start, their order, and where they stop."""
    ends = f"last >= {low}", f"first < {high}"
    return (ends[1], "first DESC", ends[0]) if descending else (ends[0], "last", ends[1])


def _beyond(chunk: _Chunk, span: Span, descending: bool) -> Span:
    if descending:
        return Span(span.low, chunk.keys[0])
    return Span(chunk.keys[-1] + "\x01", span.high)


def _json(items: Collection[str] | Sequence[Span]) -> str:
    """psycopg takes far longer over a list."""
    return orjson.dumps(list(items), default=list).decode()

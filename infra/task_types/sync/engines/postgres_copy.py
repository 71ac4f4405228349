"""COPY in blocks of many rows, which Arrow parses or another PostgreSQL takes as they are."""

import re
import select
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.csv

from domain.sql.binding import bind
from domain.task_types.columns import TEXT, ColumnType
from infra.task_types.sync.engines.store import Query, Store
from infra.task_types.sync.rows import BATCH_BYTES, BATCH_ROWS, Batch

_PIPED_BYTES = 2**16  # a socket holds as much, so neither server waits for the other
_SIZES = re.compile(r"\(.*\)")
# Their binary form means the same in every database, unlike that of money or regclass.
_PORTABLE = re.compile(
    r"(bool|int[248]|float[48]|numeric|text|varchar|bpchar|bytea|date|time(stamp)?(tz)?|interval"
    r"|uuid|jsonb?|inet|cidr|macaddr8?|(var)?bit)(\(.*\))?(\[\])?"
)
_WIDENINGS = {
    ("int2", "int4"): "{}::int4",
    ("int2", "int8"): "{}::int8",
    ("int4", "int8"): "{}::int8",
    ("float4", "float8"): "{}::text::float8",  # or 0.1 would become 0.10000000149
    ("jsonb", "json"): "{}::json",
    ("varchar", "text"): "{}",
    ("text", "varchar"): "{}",
}
# A cast would trim a char(n), and spell a boolean or an address in another way.
_AS_TEXT = "CASE WHEN num_nulls({0}) = 0 THEN format('%s', {0}) END"


@dataclass
class CopyOut:
    """The batches of a query, which runs once they are asked for."""

    store: Store
    query: Query
    width: int
    count: int = 0
    """Of its rows, once all have been read."""

    def __iter__(self) -> Iterator[Batch]:
        with closing(self.blocks("csv", BATCH_BYTES)) as blocks, ThreadPoolExecutor(1) as parser:
            parsed = None
            for block in blocks if self.width else ():  # read while the last one is parsed
                last, parsed = parsed, parser.submit(self._parsed, block)
                if last:
                    yield last.result()
            if parsed:
                yield parsed.result()

    def blocks(self, format: str, size: int) -> Generator[bytearray, None, None]:
        """Whole rows. psycopg's own loop costs several times as much for each."""
        raw, (query, values) = self.store.raw, self.query
        sql, given = bind(query, self.store.database.syntax, values, "pyformat")
        cursor, take = raw.cursor(), raw.pgconn.get_copy_data
        with cursor.copy(f"COPY ({sql}\n) TO STDOUT (FORMAT {format})", given or None):
            block, rows = bytearray(), 0
            while True:
                before = rows
                length, row = take(1)
                while length > 0:
                    block += row
                    rows += 1
                    length, row = take(1)
                if length < 0:
                    break
                if len(block) >= size or rows >= BATCH_ROWS:
                    yield block
                    block, rows = bytearray(), 0
                elif rows == before:
                    select.select([raw.pgconn.socket], [], [], 1)
                raw.pgconn.consume_input()
            self.count = _outcome(raw)
        if block:
            yield block

    def _parsed(self, block: bytearray) -> Batch:
        places = list(map(str, range(self.width)))
        table = pa.csv.read_csv(
            pa.BufferReader(b"\n" + block),  # or Arrow would drop a value's leading BOM
            pa.csv.ReadOptions(
                column_names=places, skip_rows=1, block_size=len(block) + 2, use_threads=False
            ),
            pa.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        )
        return [x.chunk(0) if x.num_chunks == 1 else x.combine_chunks() for x in table.columns]


@dataclass
class Pipe:
    """Checked batches, with a way round them for columns in which no check could find anything.

    Whatever wraps the batches hides that way, so no later check is ever skipped.
    """

    checked: Iterable[Batch]
    origin: CopyOut
    columns: Sequence[tuple[str, str, ColumnType]]
    """Each one's name and native type in the origin, and the type that it travels as."""

    def __iter__(self) -> Iterator[Batch]:
        return iter(self.checked)

    def blocks(self, natives: Sequence[str]) -> Generator[bytearray, None, None] | None:
        """In the binary form of these types, if they hold all that the origin's can."""
        origin, listed = self.origin, []
        for (name, theirs, type), ours in zip(self.columns, natives, strict=True):
            if (cast := _cast(theirs, ours, type)) is None:
                return None
            listed.append(cast.format(origin.store.name(name)))
        sql = f"SELECT {', '.join(listed)} FROM ({origin.query.sql}\n) AS q"
        origin.query = origin.query._replace(sql=sql)
        return origin.blocks("binary", _PIPED_BYTES)


def send(raw: Any, copy: Any, block: Any) -> None:
    copy.write(memoryview(block).cast("B"))
    while raw.pgconn.flush():  # or libpq would buffer all that the server is behind
        readable, _, _ = select.select([raw.pgconn.socket], [raw.pgconn.socket], [], 1)
        if readable:  # such as a trigger's notices
            raw.pgconn.consume_input()


def _cast(theirs: str, ours: str, type: ColumnType) -> str | None:
    unsized = _SIZES.sub("", theirs)
    if ours in (theirs, unsized) and _PORTABLE.fullmatch(theirs):
        return "{}"
    as_text = _AS_TEXT if ours == "text" and type == TEXT else None
    return _WIDENINGS.get((unsized, ours), as_text)


def _outcome(raw: Any) -> int:
    """How many rows a COPY gave. A query can fail after its first ones."""
    from psycopg import errors, generators, pq

    [result] = raw.wait(generators.fetch_many(raw.pgconn))
    if result.status != pq.ExecStatus.COMMAND_OK:
        raise errors.error_from_result(result, raw.info.encoding)
    return int(result.command_tuples)

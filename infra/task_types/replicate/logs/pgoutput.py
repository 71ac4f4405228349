"""PostgreSQL's logical replication stream.

Python only collects its messages. Their rows are then parsed all at once, a column at a time.
"""

import select
import struct
import time
from collections.abc import Callable, Generator
from itertools import pairwise
from typing import Any

import numpy as np
import psycopg
import pyarrow as pa

from infra.task_types.replicate.changes import (
    DELETED,
    INSERTED,
    REPLACED,
    UPDATED,
    Changes,
    Truncated,
    Vector,
)
from infra.task_types.replicate.logs.log import CHUNK_BYTES, CHUNK_SECONDS, Chunk, Reshaped, Shapes

_EPOCH = 946_684_800  # its times count from the year 2000
_HEADER = 25  # what the stream puts before a message of pgoutput
_LULL_SECONDS = 0.03  # after which no more is waited for
_OVERHEAD = 100  # of a message in memory
_NUMERIC = 1700
_BEGIN, _COMMIT, _RELATION, _TRUNCATE, _INSERT, _UPDATE, _DELETE, _KEEPALIVE = b"BCRTIUDk"
_NEW, _TEXT, _UNCHANGED = b"Ntu"


def lsn_of(position: str) -> int:
    high, low = position.split("/")
    return int(high, 16) << 32 | int(low, 16)


def position_of(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


class Stream:
    def __init__(self, pgconn: Any, shapes: Shapes, confirmed: Callable[[], int]) -> None:
        self._pgconn, self._shapes, self._confirmed = pgconn, shapes, confirmed
        self._tables = {shape.marks["oid"]: table for table, shape in shapes.items()}
        self._is_inside = False

    def chunks(self, lsn: int, until: int | None) -> Generator[Chunk]:
        messages: list[bytes] = []
        while until is None or lsn < until:
            self._report()
            self._collect(messages)
            batch = _Messages(messages)
            count, end = self._whole(batch, until)
            lsn, messages = max(lsn, end or 0), messages[count:]
            commits = np.flatnonzero(batch.kinds[:count] == _COMMIT)[-1:]
            at = batch.numbers(batch.starts[commits] + 18, 8).sum() / 1e6 + _EPOCH
            steps = self._steps(batch, count)
            del batch
            yield Chunk(steps, None if self._is_inside else position_of(lsn), at * len(commits))

    def _collect(self, messages: list[bytes]) -> None:
        pgconn, until = self._pgconn, time.monotonic() + CHUNK_SECONDS
        room = CHUNK_BYTES - sum(map(len, messages)) - _OVERHEAD * len(messages)
        get, add = pgconn.get_copy_data, messages.append
        while room > 0:
            size, data = get(1)
            if size > 0:
                add(bytes(data))
                room -= size + _OVERHEAD
            elif size < 0:
                said = pgconn.get_result()
                if said and said.error_message:
                    raise psycopg.errors.error_from_result(said)
                raise psycopg.OperationalError("The server has ended the replication stream.")
            elif (left := until - time.monotonic()) > 0:
                has_changes = any(each[0] != _KEEPALIVE for each in messages)
                wait = min(left, _LULL_SECONDS) if has_changes else left
                if not select.select([pgconn.socket], [], [], wait)[0]:
                    return
                pgconn.consume_input()
            else:
                return

    def _report(self) -> None:
        """It asks for a keepalive, which tells how far a log with nothing for us has been read."""
        lsn, now = self._confirmed(), int((time.time() - _EPOCH) * 1e6)
        self._pgconn.put_copy_data(struct.pack(">cQQQq?", b"r", lsn, lsn, lsn, now, True))
        self._pgconn.flush()

    def _whole(self, batch: "_Messages", until: int | None) -> tuple[int, int | None]:
        """How many messages to take, and the position after them.

        They end with a transaction if any does, so that the target can commit.
        """
        kinds, starts = batch.kinds, batch.starts
        depth = self._is_inside + np.cumsum((kinds == _BEGIN).astype(int) - (kinds == _COMMIT))
        ends = np.flatnonzero((depth == 0) & ((kinds == _COMMIT) | (kinds == _KEEPALIVE)))
        lsns = batch.numbers(starts[ends] + np.where(kinds[ends] == _COMMIT, 10, 1), 8)
        if until is not None:
            begins = np.flatnonzero(kinds == _BEGIN)
            late = begins[batch.numbers(starts[begins] + 1, 8) >= until]
            if len(late) or (lsns >= until).any():
                self._is_inside = False
                return int(late[0]) if len(late) else len(kinds), until
        if len(ends):
            self._is_inside = False
            return int(ends[-1]) + 1, int(lsns.max())
        if len(kinds):
            self._is_inside = bool(depth[-1])
        return len(kinds), None

    def _steps(self, batch: "_Messages", count: int) -> list[Changes | Truncated]:
        kinds, steps = batch.kinds[:count], list[Changes | Truncated]()
        for place in np.flatnonzero(kinds == _RELATION).tolist():
            self._check_relation(batch.body(place))
        for after, before in pairwise([-1, *np.flatnonzero(kinds == _TRUNCATE), count]):
            is_row = np.isin(kinds[after + 1 : before], (_INSERT, _UPDATE, _DELETE))
            starts = batch.starts[after + 1 : before][is_row]
            relations = batch.numbers(starts + 1, 4)
            for oid in np.unique(relations).tolist():
                if table := self._tables.get(oid):
                    width = len(self._shapes[table].columns)
                    steps.append(batch.changes(table, starts[relations == oid], width))
            if before < count:
                oids = struct.iter_unpack(">I", batch.body(before)[6:])
                steps += (Truncated(self._tables[oid]) for (oid,) in oids if oid in self._tables)
        return steps

    def _check_relation(self, body: bytes) -> None:
        """It tells the columns of the rows that follow. They may lack some that came later."""
        if not (table := self._tables.get(int.from_bytes(body[1:5]))):
            return
        _, _, rest = body[5:].split(b"\0", 2)
        is_full, rest, columns, identity = rest[:1] == b"f", rest[3:], [], set()
        while rest:
            is_identity, (name, rest) = rest[0] & 1, rest[1:].split(b"\0", 1)
            columns.append(_column(name.decode(), *struct.unpack_from(">Ii", rest)))
            identity |= {name.decode()} if is_identity else set()
            rest = rest[8:]
        shape = self._shapes[table]
        known = [_column(name, type, size) for name, type, _, size, *_ in shape.marks["columns"]]
        has_key = is_full or (shape.key and identity == set(shape.key))
        if columns != known[: len(columns)] or not has_key:
            raise Reshaped(doubted=[table])


def _column(name: str, type: int, size: int) -> tuple[str, int, int | None]:
    """Only a number's size is kept in the target, which would round what comes after it widens."""
    return name, type, size if type == _NUMERIC else None


class _Messages:
    """In one buffer. A message's start is the byte that tells its kind."""

    def __init__(self, messages: list[bytes]) -> None:
        self._content = b"".join([*messages, bytes(8)])  # a null has no length, yet one is read
        self._bytes = np.frombuffer(self._content, np.uint8)
        sizes = np.fromiter(map(len, messages), np.int64, len(messages))
        self._ends = np.cumsum(sizes)
        firsts = self._ends - sizes
        self.starts = firsts + _HEADER * (self._bytes[firsts] != _KEEPALIVE)
        self.kinds = self._bytes[self.starts]

    def body(self, place: int) -> bytes:
        return self._content[self.starts[place] : self._ends[place]]

    def numbers(self, at: Vector, size: int) -> Vector:
        """The big-endian ones that start at these bytes."""
        count = len(self._content) - size + 1
        return np.ndarray(count, f">u{size}", self._content, strides=1)[at].astype(np.int64)

    def changes(self, table: str, starts: Vector, width: int) -> Changes:
        """An update may have two tuples, and the second starts where the first ends."""
        kinds, tuples = self._bytes[starts], starts + 5
        has_two = (kinds == _UPDATE) & (self._bytes[tuples] != _NEW)
        meanings = np.select(
            [has_two, kinds == _INSERT, kinds == _UPDATE], [REPLACED, INSERTED, UPDATED], DELETED
        )
        if has_two.any():
            second = tuples[has_two] + 3
            for _, ends, _ in self._values(tuples[has_two], width):
                second = ends
            places = np.flatnonzero(has_two) + 1
            tuples = np.insert(tuples, places, second)
            meanings = np.insert(meanings, places, UPDATED)
        columns, kept = [], dict[int, Vector]()
        follows_old = np.roll(meanings == REPLACED, 1)
        for place, (begins, ends, forms) in enumerate(self._values(tuples, width)):
            tellers, has_text = np.arange(len(tuples)), forms == _TEXT
            if (is_kept := forms == _UNCHANGED).any():
                is_in_old = is_kept & follows_old & np.roll(has_text, 1)
                tellers -= is_in_old
                if (is_kept := is_kept & ~is_in_old).any():
                    kept[place] = is_kept
            columns.append(self._texts(begins, ends, tellers, has_text[tellers]))
        return Changes(table, meanings, columns, kept)

    def _values(self, tuples: Vector, width: int) -> Generator[tuple[Vector, Vector, Vector]]:
        """Of each column: where its values begin and end, and the byte that tells their form."""
        counts, at = self.numbers(tuples + 1, 2), tuples + 3
        for place in range(width):
            is_there = counts > place
            forms = self._bytes[at] * is_there
            has_text = forms == _TEXT
            begins = at + is_there + 4 * has_text
            at = begins + self.numbers(at + 1, 4) * has_text
            yield begins, at, forms

    def _texts(self, begins: Vector, ends: Vector, rows: Vector, has_text: Vector) -> Any:
        """The buffer is seen as an array of values and the gaps between them."""
        offsets = np.column_stack([begins, ends]).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self._content)]
        spans = pa.Array.from_buffers(pa.binary(), offsets.size - 1, buffers)
        return spans.take(pa.array(2 * rows, mask=~has_text)).cast(pa.string())

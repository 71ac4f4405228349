"""The row binlog of MySQL and MariaDB, read as a replica reads it."""

import struct
import time
import zlib
from collections import defaultdict
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from infra.task_types.replicate.changes import (
    DELETED,
    INSERTED,
    REPLACED,
    UPDATED,
    Changes,
    Truncated,
)
from infra.task_types.replicate.logs.binlog_statements import Name, bare, effect_of
from infra.task_types.replicate.logs.binlog_values import DETAIL_SIZES, Column, Reader, reader_of
from infra.task_types.replicate.logs.log import (
    CHUNK_BYTES,
    CHUNK_SECONDS,
    RESYNC,
    Chunk,
    Reshaped,
    Shapes,
)
from infra.worker.running import Halted

_DUMP, _DO_NOT_WAIT, _ARTIFICIAL, _STANDALONE = 0x12, 1, 0x20, 1
_HEADER = struct.Struct("<xIB8xIH")  # after the byte that says OK
_QUERY, _ROTATE, _FORMAT, _COMMIT, _TABLE_MAP, _XA_PREPARE, _MARIADB_GTID = (
    2,
    4,
    15,
    16,
    19,
    38,
    162,
)
_HEARTBEATS, _GTIDS = (27, 41), (33, 34, 42)
_ROWS = {
    **dict.fromkeys([23, 30], (INSERTED,)),
    **dict.fromkeys([24, 31], (REPLACED, UPDATED)),
    **dict.fromkeys([25, 32], (DELETED,)),
}
_UNREADABLE = {
    18: "a LOAD DATA in place of its rows. Keep binlog_format = ROW in every session",
    26: "a gap, where the server could not log a change",
    39: "a part of a JSON value. Keep binlog_row_value_options empty",
    40: "a compressed transaction. Keep binlog_transaction_compression = OFF",
    **dict.fromkeys(range(165, 172), "a compressed event. Keep log_bin_compress = OFF"),
}
_OVERHEAD = 15  # for each value, so that a chunk of tiny ones stays small in memory too

Row = list[str | None]


class Position(NamedTuple):
    file: str
    offset: int
    begun: int
    """When the file was, which tells it from a later one of its name."""

    @classmethod
    def of(cls, written: str) -> "Position":
        file, offset, begun = written.rsplit(":", 2)
        return cls(file, int(offset), int(begun))

    def __str__(self) -> str:
        return ":".join(map(str, self))

    @property
    def order(self) -> tuple[int, int]:
        return int(self.file.rpartition(".")[2]), self.offset


class Event(NamedTuple):
    time: int
    type: int
    end: int
    """Its offset in the file, or 0 if the server made it up."""
    body: bytes


def events(raw: Any, file: str, offset: int, replica: int) -> Iterator[Event]:
    """`raw` is a connection of PyMySQL's, and good for nothing else afterwards.

    The server ends an earlier stream to the same `replica`. With 0 it ends this one at the head.
    """
    period = int(CHUNK_SECONDS / 2 * 1e9)
    raw.query(
        "SET @master_binlog_checksum = @@global.binlog_checksum, @mariadb_slave_capability = 4, "
        f"@source_binlog_checksum = @@global.binlog_checksum, @master_heartbeat_period = {period}, "
        f"@source_heartbeat_period = {period}, net_write_timeout = 600"
    )
    raw._read_timeout, has_checksum = 60, False
    flags = 0 if replica else _DO_NOT_WAIT
    raw._execute_command(_DUMP, struct.pack("<IHI", offset, flags, replica) + file.encode())
    while not (packet := raw._read_packet()).is_eof_packet():
        data = packet.get_all_data()
        moment, type, end, flags = _HEADER.unpack_from(data)
        if type == _FORMAT:
            has_checksum = bool(data[-5])
        elif type == _ROTATE:  # which comes before the format is known
            has_checksum = zlib.crc32(data[1:-4]) == int.from_bytes(data[-4:], "little")
        is_made_up = flags & _ARTIFICIAL or type in _HEARTBEATS
        yield Event(moment, type, 0 if is_made_up else end, data[20 : -4 if has_checksum else None])


def begun_at(raw: Any, file: str) -> int:
    return next(event.time for event in events(raw, file, 4, 0) if event.type == _FORMAT)


class _Mapped(NamedTuple):
    name: Name
    columns: list[Column]
    readers: list[Reader]


class Stream:
    def __init__(self, shapes: Shapes, position: Position) -> None:
        self._position = position
        self._tables = {_name(shape.marks): table for table, shape in shapes.items()}
        self._columns: dict[Name, list[Column]] = {}
        self._cascades: dict[Name, list[tuple[str, dict[str, Any]]]] = defaultdict(list)
        for table, shape in shapes.items():
            for about in (shape.marks, *shape.marks["parents"]):
                self._columns[_name(about)] = [Column(*each) for each in about["columns"]]
            for parent in shape.marks["parents"]:
                self._cascades[_name(parent)].append((table, parent))
        self._maps: dict[bytes, _Mapped | None] = {}
        self._by_id: dict[bytes, _Mapped | None] = {}
        self._steps: list[Changes | Truncated] = []
        self._rows: dict[str, tuple[list[int], list[Row]]] = defaultdict(lambda: ([], []))
        self._touched: set[str] = set()
        self._is_inside = self._has_begun = False
        self._size = self._committed_at = 0

    def chunks(self, events: Iterator[Event], until: Position | None) -> Generator[Chunk]:
        """Past its size or time, a chunk waits for its transaction to end, up to twice the size."""
        file, due = self._position.file, time.monotonic() + CHUNK_SECONDS
        is_placed = True
        while not (until and self._position.order >= until.order):
            if (event := next(events, None)) is None:
                raise ConnectionError("The server has ended the binlog's stream.")
            if event.type == _ROTATE:
                file = event.body[8:].decode()
            elif event.type == _FORMAT and file != self._position.file:
                self._position, is_placed = Position(file, event.end, event.time), True
                if self._touched:
                    raise Reshaped(stale=self._touched)
                self._is_inside = self._has_begun = False
            elif event.end and event.type != _FORMAT:
                self._take(event)
                # An offset has 32 bits. After a greater transaction the server starts a new file.
                is_placed = is_placed and event.end > self._position.offset
                if is_placed and not self._is_inside:
                    self._position = self._position._replace(offset=event.end)
            is_whole = is_placed and not self._is_inside
            if self._size > CHUNK_BYTES * (2 - is_whole) or (
                time.monotonic() > due + (0 if is_whole else 5 * CHUNK_SECONDS)
            ):
                yield self._chunk(is_whole)
                due = time.monotonic() + CHUNK_SECONDS
        yield self._chunk(is_whole=True)

    def _chunk(self, is_whole: bool) -> Chunk:
        self._close_rows()
        steps, self._steps, self._size = self._steps, [], 0
        return Chunk(steps, str(self._position) if is_whole else None, self._committed_at)

    def _close_rows(self) -> None:
        for table, (kinds, rows) in self._rows.items():
            columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
            self._steps.append(Changes(table, np.array(kinds), columns))
        self._rows.clear()

    def _take(self, event: Event) -> None:
        type, body = event.type, event.body
        if type in _ROWS:
            self._take_rows(type, body)
        elif type == _TABLE_MAP:
            if body[8:] not in self._maps:
                self._maps[body[8:]] = self._mapped(body)
            self._by_id[body[:6]] = self._maps[body[8:]]
        elif type == _MARIADB_GTID or type in _GTIDS:
            self._is_inside = True
            self._has_begun = type == _MARIADB_GTID and not body[12] & _STANDALONE
        elif type == _QUERY:
            self._take_statement(event)
        elif type == _XA_PREPARE and self._touched and not body[0]:
            raise _unreadable(f"an XA transaction in {min(self._touched)}, which may yet be undone")
        elif type in (_COMMIT, _XA_PREPARE):
            self._end(event)
        elif type in _UNREADABLE:
            raise _unreadable(_UNREADABLE[type])

    def _end(self, event: Event) -> None:
        self._is_inside = self._has_begun = False
        self._committed_at = event.time
        self._touched.clear()
        self._by_id.clear()

    def _take_statement(self, event: Event) -> None:
        size, status = struct.unpack_from("<8xB2xH", event.body)
        database = event.body[13 + status :][:size].decode()
        sql = bare(event.body[14 + status + size :].decode(errors="replace"))
        opening = sql[:9].upper()
        if opening.startswith("ROLLBACK") and self._touched:  # of rows that it has logged
            raise Reshaped(stale=self._touched)
        if opening in ("BEGIN", "XA START "):
            self._is_inside = self._has_begun = True
        effect = effect_of(sql, database, self._tables)
        if effect and effect.tables:
            if effect.kind == "redefines":
                raise Reshaped(stale=effect.tables)
            if effect.kind == "writes":
                raise _unreadable(
                    f"a statement in place of its rows, which may have changed {effect.tables[0]}. "
                    "Keep binlog_format = ROW in every session"
                )
            self._close_rows()
            self._steps += map(Truncated, effect.tables)
        if opening in ("COMMIT", "ROLLBACK") or not self._has_begun:
            self._end(event)

    def _mapped(self, body: bytes) -> _Mapped | None:
        after_schema = 10 + body[8]
        after_table = after_schema + body[after_schema] + 2
        name = (
            body[9 : after_schema - 1].decode(),
            body[after_schema + 1 : after_table - 1].decode(),
        )
        if (columns := self._columns.get(name)) is None:
            return None
        count, at = _packed(body, after_table)
        if count < len(columns):
            raise self._reshaped(name)
        codes, (_, at), readers = body[at : at + count], _packed(body, at + count), []
        hidden = [Column("", "", None, is_virtual=True)] * (count - len(columns))
        for code, column in zip(codes, columns + hidden, strict=True):
            detail = body[at : (at := at + DETAIL_SIZES.get(code, 0))]
            try:
                readers.append(reader_of(code, detail, column))
            except LookupError:
                raise _unreadable(
                    f"values of {name[1]}.{column.name} in a form that a mirror cannot read. "
                    "Rebuild the table with a usual type and character set for it"
                ) from None
        return _Mapped(name, columns, readers)

    def _take_rows(self, type: int, body: bytes) -> None:
        if (mapped := self._by_id.get(body[:6])) is None:
            return
        kinds, name = _ROWS[type], mapped.name
        wanted = [place for place, each in enumerate(mapped.columns) if not each.is_virtual]
        try:
            rows = list(_rows_in(body, type >= 30, len(kinds), mapped.readers, wanted))
        except (ValueError, IndexError, struct.error):  # they are of an earlier definition
            raise self._reshaped(name) from None
        if cascades := self._cascades.get(name):
            names = [mapped.columns[place].name for place in wanted]
            if stale := [
                table for table, parent in cascades if _cascades(parent, names, kinds, rows)
            ]:
                raise Reshaped(stale=stale)
        if table := self._tables.get(name):
            self._touched.add(table)
            self._rows[table][0].extend(kinds * (len(rows) // len(kinds)))
            self._rows[table][1].extend(rows)
            self._size += len(body) + _OVERHEAD * len(rows) * len(wanted)

    def _reshaped(self, name: Name) -> Reshaped:
        own = [self._tables[name]] if name in self._tables else []
        return Reshaped(stale=[*own, *(table for table, _ in self._cascades.get(name, ()))])


def _rows_in(
    body: bytes, has_extra: bool, images: int, readers: list[Reader], wanted: list[int]
) -> Iterator[Row]:
    count, at = _packed(body, 8 + has_extra * int.from_bytes(body[8:10], "little"))
    layouts = []
    for _ in range(images):
        logged = int.from_bytes(body[at : (at := at + (count + 7) // 8)], "little")
        places = [place for place in range(count) if logged >> place & 1]
        if not set(wanted) <= set(places):
            raise _unreadable("a part of a row. Keep binlog_row_image = FULL in every session")
        layouts.append([(readers[place], place in wanted) for place in places])
    while at < len(body):
        for layout in layouts:
            nulls = int.from_bytes(body[at : (at := at + (len(layout) + 7) // 8)], "little")
            row: Row = []
            for read, is_wanted in layout:
                text = None
                if not nulls & 1:
                    text, at = read(body, at)
                if is_wanted:
                    row.append(text)
                nulls >>= 1
            yield row
    if at > len(body):
        raise ValueError


def _cascades(
    parent: dict[str, Any], names: list[str], kinds: tuple[int, ...], rows: list[Row]
) -> bool:
    """Whether a foreign key may have changed rows with these, of which InnoDB logs nothing."""
    if kinds == (DELETED,):
        return bool(parent["on_delete"])
    places = [names.index(name) for name in parent["on_update"] if name in names]
    pairs = zip(rows[::2], rows[1::2], strict=True) if REPLACED in kinds else ()
    return any(old[place] != new[place] for old, new in pairs for place in places)


def _packed(data: bytes, at: int) -> tuple[int, int]:
    size = {252: 2, 253: 3, 254: 8}.get(data[at], 0)
    return int.from_bytes(data[at + 1 : at + 1 + size], "little") if size else data[
        at
    ], at + 1 + size


def _name(marks: dict[str, Any]) -> Name:
    return marks["schema"], marks["table"]


def _unreadable(what: str) -> Halted:
    return Halted(f"The binlog has {what}. {RESYNC}")

"""Reading and writing files of rows, in each format and packing."""

import codecs
import csv
import gzip
import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, cast

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from domain.task_types.columns import ColumnType
from domain.task_types.sync import End, Origin, Target
from infra.task_types.sync.csv_checks import LONGEST_ROW
from infra.task_types.sync.csv_files import read_csv, write_csv
from infra.task_types.sync.rows import Array, Batch, Rows, arrow_type, from_arrow, spooled, typed
from infra.task_types.sync.workbooks import read_workbook, write_workbook
from infra.worker.running import Failed

_ROW_GROUP_BYTES = 16 * 2**20


def read_file(origin: Origin, path: Path, stack: ExitStack, expected: Iterable[str] = ()) -> Rows:
    """`path` has its content. `expected` are names that its columns are known to have."""
    with _explained(origin):
        if origin.file_format == "parquet":
            rows = _read_parquet(path)
        elif origin.file_format == "xlsx":
            rows = read_workbook(path, origin, expected)
        else:
            text = stack.enter_context(_text_of(origin, path, origin.encoding))
            for _ in range(origin.skip_lines or 0):
                text.readline(LONGEST_ROW)
            is_csv = origin.file_format == "csv"
            rows = read_csv(text, origin, expected) if is_csv else _read_jsonl(text)

    def explained(batches: Iterable[Batch]) -> Iterator[Batch]:
        with _explained(origin):
            yield from batches

    return rows._replace(batches=explained(rows.batches))


def write_file(file: IO[bytes], rows: Rows, to: Target, after: Path | None = None) -> None:
    """The lines of the file `after` come first."""
    if to.packing == ".zip" or (to.packing and to.file_format in ("parquet", "xlsx")):
        raise Failed(
            "The only packed files that a sync writes are CSV and JSON Lines as .gz or .zst."
        )
    with ExitStack() as stack:
        if to.packing == ".zst":
            own = os.fdopen(os.dup(file.fileno()), "wb")  # Arrow closes what it writes to
            file = stack.enter_context(pa.CompressedOutputStream(own, "zstd"))
        elif to.packing == ".gz":
            file = cast(IO[bytes], stack.enter_context(gzip.GzipFile("", "wb", 6, file, 0)))
        if after:
            with _text_of(to, after, "utf-8") as lines:
                file.writelines(line.removesuffix("\n").encode() + b"\n" for line in lines)
        if to.file_format == "csv":
            write_csv(file, rows, to)
        elif to.file_format == "xlsx":
            write_workbook(file, rows)
        else:
            (_write_parquet if to.file_format == "parquet" else _write_jsonl)(file, rows)


@contextmanager
def _explained(origin: Origin) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise Failed(
            f"{origin.file} is not in {origin.encoding}. Give its `encoding`, such as cp1252, "
            "gb18030 or utf-16."
        ) from None
    except LookupError:
        raise Failed(f"There is no encoding {origin.encoding!r}.") from None
    except (
        pa.ArrowException,
        csv.Error,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        OSError,
    ) as error:
        if getattr(error, "errno", None):  # the system's, and not about the content
            raise
        raise Failed(f"{origin.file} cannot be read as {origin.file_format}.", str(error)) from None


def _text_of(end: End, path: Path, encoding: str) -> IO[str]:
    if codecs.lookup(encoding).name == "utf-8":
        with _unpacked(end, path) as file:  # as Excel's "Unicode text" and PowerShell save it
            is_utf_16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
        encoding = "utf-16" if is_utf_16 else "utf-8-sig"
    return io.TextIOWrapper(_unpacked(end, path), encoding, newline="")


def _unpacked(end: End, path: Path) -> IO[bytes]:
    if end.packing == ".gz":
        return cast(IO[bytes], gzip.open(path))
    if end.packing == ".zst":
        return io.BufferedReader(pa.CompressedInputStream(pa.OSFile(str(path)), "zstd"))
    if end.packing != ".zip":
        return path.open("rb")
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or "__MACOSX/" in n)]
        if len(names) != 1:
            raise Failed(f"{end.file} holds {len(names)} files, and a sync reads one.")
        return archive.open(names[0])


def _read_parquet(path: Path) -> Rows:
    """Spark's and Hive's INT96 times overflow as nanoseconds, and lose digits as microseconds."""
    micro, nano = (
        pa.parquet.ParquetFile(
            path, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit=unit
        )
        for unit in ("us", "ns")
    )
    schemas = zip(micro.schema_arrow, nano.schema_arrow, strict=True)
    times = [one.name for one, other in schemas if one != other and pa.types.is_timestamp(one.type)]

    def batches() -> Iterator[Any]:
        finer = nano.iter_batches(4096, columns=times, use_threads=False)
        for batch in micro.iter_batches(4096, use_threads=False):
            for name, fine in zip(times, next(finer).columns if times else (), strict=True):
                # Both overflow alike, so only lost digits make them differ.
                coarse = pc.multiply(batch[name].cast(pa.int64()), 1000)
                if not coarse.equals(fine.cast(pa.int64())):
                    batch = _with_nanoseconds(batch, name, fine)
            yield batch

    return from_arrow(micro.schema_arrow, batches())


def _with_nanoseconds(batch: Any, name: str, fine: Array) -> Any:
    batch[name].cast(fine.type)  # raises if one of them overflows
    return batch.set_column(batch.schema.get_field_index(name), name, fine)


def _read_jsonl(text: IO[str]) -> Rows:
    names: list[str] = []

    def rows() -> Iterator[list[object]]:
        for number, line in enumerate(iter(lambda: text.readline(16 * LONGEST_ROW), ""), 1):
            if line.isspace():
                continue
            try:
                record = decode_json(line)
            except KeyError:
                raise Failed(
                    f"Line {number:,} has a key twice, so one value would be lost."
                ) from None
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise Failed(f"Line {number:,} is not JSON of up to 16 MiB: {cause}.") from None
            if not isinstance(record, dict):
                raise Failed(f"Line {number:,} is not an object, as each line of JSON Lines is.")
            if list(record) == names:
                yield list(record.values())
                continue
            row = [record.pop(name, None) for name in names]
            names.extend(record)
            yield [*row, *record.values()]

    return spooled(names, rows())._replace(is_sparse=True)


def _object(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise KeyError
    return found


decode_json = json.JSONDecoder(parse_float=Decimal, object_pairs_hook=_object).decode
"""It rounds no number, and raises KeyError for a key that comes twice."""


def _write_jsonl(file: IO[bytes], rows: Rows) -> None:
    for batch in rows.batches:
        for row in zip(*map(_json_values, batch, rows.types), strict=True):
            record = dict(zip(rows.names, row, strict=True))
            file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))


def _json_values(texts: Array, type: ColumnType) -> list[object]:
    """JSON has no NaN or infinity, so those are strings."""
    if type.kind in ("integer", "boolean"):
        return list(typed(texts, type).to_pylist())
    values = texts.to_pylist()
    if type.kind == "float":
        return [x and (float(x) if math.isfinite(float(x)) else x) for x in values]
    if type.kind == "decimal":
        return [orjson.Fragment(x) if x and x[-1].isdigit() else x for x in values]
    if type.kind == "json":
        return [x and orjson.Fragment(x.replace("\n", " ").replace("\r", " ")) for x in values]
    return list(values)


def _write_parquet(file: IO[bytes], rows: Rows) -> None:
    schema = pa.schema(zip(rows.names, map(arrow_type, rows.types), strict=True))

    def write(group: list[Batch]) -> None:
        batches = (pa.record_batch(list(map(typed, batch, rows.types)), schema) for batch in group)
        writer.write_table(pa.Table.from_batches(batches))

    # A column with few values fits its dictionary. For any other, filling one is wasted work.
    with (
        pa.parquet.ParquetWriter(file, schema, dictionary_pagesize_limit=2**16) as writer,
        ThreadPoolExecutor(1) as encoder,
    ):
        written = encoder.submit(lambda: None)
        for group in _row_groups(rows.batches):  # read while the last one is written
            written.result()
            written = encoder.submit(write, group)
        written.result()


def _row_groups(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    group, size = [], 0
    for batch in batches:
        group.append(batch)
        size += sum(column.nbytes for column in batch)
        if size > _ROW_GROUP_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group

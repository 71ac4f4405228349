"""CSV as people save it. Nothing in it has a type: that is for its target to say."""

import csv
import re
from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from domain.task_types.columns import TEXT
from domain.task_types.sync import Origin, Target
from infra.task_types.sync.rows import Batch, Rows
from infra.worker.running import Failed

LONGEST_ROW = 2**20

_DELIMITERS = ",;\t|"
_QUOTED = re.compile(r'"[^"]*"')
_EMPTY_ROW = re.compile(r'[\s,;|"\x1a]*')
_NAMED_DELIMITER = re.compile(r"sep=(.)\s*")
_NO_TITLES = "If there are lines above the header, give their number as `skip_lines`."


def read_csv(text: IO[str], origin: Origin) -> Rows:
    lines = iter(lambda: text.readline(LONGEST_ROW), "")
    filled = (line for line in lines if not _EMPTY_ROW.fullmatch(line))
    first, delimiter = next(filled, ""), origin.delimiter
    if named := _NAMED_DELIMITER.fullmatch(first):
        first, delimiter = next(filled, ""), delimiter or named[1]
    if not first:
        raise Failed("The file is empty: it has not even a header.")
    is_told, delimiter = bool(delimiter), delimiter or _delimiter_of(first)
    header = next(csv.reader(chain([first], lines), delimiter=delimiter))
    start = text.read(4096)
    if len(header) == 1 and not is_told and _delimiters_in(start.rpartition('"')[2]):
        raise Failed(
            f"The header {header[0][:80]!r} has one column, but the rows seem to have more. "
            f"{_NO_TITLES} If it is one column, give `delimiter`."
        )
    names = [name.strip() for name in header if name.strip()]
    batches = _batches(_Body(start, text, delimiter, len(header)), header, origin.missing)
    batches = chain([*islice(batches, 1)], batches)  # so that a title is the first complaint
    return Rows(names, [TEXT] * len(names), batches, delimiter)


def write_csv(file: IO[bytes], rows: Rows, to: Target) -> None:
    is_tsv = (to.file or "").lower().removesuffix(".gz").endswith(".tsv")
    delimiter = to.delimiter or ("\t" if is_tsv else ",")

    def write(batch: Batch, are_texts: list[bool]) -> None:
        if to.for_spreadsheet:
            batch = [
                pc.replace_substring_regex(column, r"^[-+=@\t\r]", r"'\0") if is_text else column
                for column, is_text in zip(batch, are_texts, strict=True)
            ]
        file.write(csv_lines(batch, delimiter))

    write([pa.array([name]) for name in rows.names], [True] * len(rows.names))
    for batch in rows.batches:
        write(batch, [type.kind in ("text", "json", "time") for type in rows.types])


def csv_lines(batch: Batch, delimiter: str = ",") -> Any:
    """Every value is quoted, and no value is nothing at all, as PostgreSQL tells them apart."""
    lines = pa.BufferOutputStream()
    options = pa.csv.WriteOptions(include_header=False, delimiter=delimiter)
    pa.csv.write_csv(pa.record_batch(batch, [""] * len(batch)), lines, options)
    return lines.getvalue()


def _delimiters_in(text: str) -> list[str]:
    outside_quotes = _QUOTED.sub("", text)
    return [each for each in _DELIMITERS if each in outside_quotes]


def _delimiter_of(header: str) -> str:
    found = _delimiters_in(header)
    if len(found) > 1:
        raise Failed(f"The header has both {found[0]!r} and {found[1]!r}. Give `delimiter`.")
    return found[0] if found else ","


class _Body:
    """What follows the header, and then a line of ours, which only an open quote can swallow."""

    closed = False

    def __init__(self, start: str, text: IO[str], delimiter: str, width: int) -> None:
        self.delimiter, self.last_line = delimiter, delimiter * width + "\x04"
        rest = iter(lambda: text.read(LONGEST_ROW // 4), "")  # a character has up to four bytes
        self._pieces = chain([start], rest, [f"\n{self.last_line}\n"])
        self._unread = b""

    def read(self, size: int) -> bytes:
        while len(self._unread) < size and (piece := next(self._pieces, None)) is not None:
            self._unread += piece.encode()
        block, self._unread = self._unread[:size], self._unread[size:]
        return block


def _batches(body: _Body, header: list[str], missing: tuple[str, ...]) -> Iterator[Batch]:
    odd_rows = []

    def judge(row: Any) -> str:
        if _EMPTY_ROW.fullmatch(row.text):
            return "skip"
        odd_rows.append(row)
        return "skip" if row.text == body.last_line else "error"

    places, markers = list(map(str, range(len(header)))), pa.array(missing, pa.string())
    try:
        for batch in pa.csv.open_csv(
            body,
            pa.csv.ReadOptions(column_names=places, block_size=LONGEST_ROW, use_threads=False),
            pa.csv.ParseOptions(
                delimiter=body.delimiter, newlines_in_values=True, invalid_row_handler=judge
            ),
            pa.csv.ConvertOptions(
                column_types=dict.fromkeys(places, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
                check_utf8=False,
            ),
        ):
            columns = _without_empty_rows(batch).columns
            if all(name.startswith(" ") for name in header[1:]):
                columns[1:] = map(_unpadded, columns[1:])
            columns = _named(columns, [name.strip() for name in header])
            yield [_without(markers, column) for column in columns] if missing else columns
    except pa.ArrowInvalid as error:
        if odd_rows and (row := odd_rows[0]).text != body.last_line:
            shown = row.text.removesuffix(body.last_line)[:100]
            raise Failed(
                f"Row {row.number:,} has {row.actual_columns} values, and the header "
                f"{len(header)}: {shown!r}. Check its quotes and delimiters. {_NO_TITLES}"
            ) from None
        if "straddl" in str(error):
            raise Failed("A row is longer than 1 MiB, or a quote is never closed.") from None
        raise
    if not odd_rows:
        raise Failed("A quote is never closed, so it takes in the rest of the file.")


def _is_blank(column: Any) -> Any:
    return pc.equal(pc.utf8_trim_whitespace(column), "").fill_null(True)


def _without_empty_rows(batch: Any) -> Any:
    if not pc.any(_is_blank(batch.column(0))).as_py():
        return batch
    is_empty = reduce(pc.and_, map(_is_blank, batch.columns))
    if batch.num_columns == 1:  # only quotes can make an empty text, so it was meant
        is_empty = pc.and_(is_empty, pc.not_equal(batch.column(0), "").fill_null(True))
    return batch.filter(pc.invert(is_empty))


def _unpadded(column: Any) -> Any:
    """The header has a space after each delimiter, so the rows do too."""
    if pc.any(pc.starts_with(column, ' "')).as_py():
        raise Failed("A space stands between a delimiter and a quote, which then quotes nothing.")
    return _without(pa.array([""]), pc.utf8_ltrim(column, " "))


def _named(columns: Batch, header: list[str]) -> Batch:
    """A spreadsheet saves the empty columns beside a table too."""
    for number, (name, column) in enumerate(zip(header, columns, strict=True), 1):
        if not name and not pc.all(_is_blank(column), min_count=0).as_py():
            raise Failed(f"Column {number} has values, but no name in the header. {_NO_TITLES}")
    return [column for name, column in zip(header, columns, strict=True) if name]


def _without(markers: Any, column: Any) -> Any:
    is_missing = pc.is_in(column, markers)
    return pc.if_else(is_missing, None, column) if is_missing.true_count else column
